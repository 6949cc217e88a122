package admin

import (
	"fmt"
	"time"

	"envoy-rls/internal/fleet/reports"
)

// mostlyExempt is how it shows when every client seems to have a load balancer's address, or can choose its own.
func (e evidence) mostlyExempt() *Finding {
	const leastCalls = 20
	exempt, calls := e.view.Traffic.Exempt.Last(time.Minute)[reports.Allowed], e.view.Traffic.Calls.Last(time.Minute).Total()
	if calls < leastCalls || 2*exempt <= calls {
		return nil
	}
	return &Finding{
		Severity: Warning, Summary: fmt.Sprintf("%d%% of calls were exempt in the last minute", min(100*exempt/calls, 100)),
		Advice: "If an exemption goes by address, Envoy may be taking a load balancer's for the client's. Check its trusted hops.",
	}
}
