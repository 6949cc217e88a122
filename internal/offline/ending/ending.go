// Package ending stands in for the Envoy that `generate` configures, where a test or a replay has none: it hands a
// request's receipt back when the request ends. It knows no clock, log or test file.
package ending

import (
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// Follow marks the call's requests to a list as ones whose end will be reported. The domain may be nil.
func Follow(domain *limits.Domain, call *limits.Call) {
	for i := range call.Descriptors {
		if d := &call.Descriptors[i]; domain.FormOf(d) == limits.Unfollowed {
			d.Form = limits.Request
		}
	}
}

// Ending is the settle of a request that has reserved.
type Ending struct {
	domain  string
	receipt engine.Receipt
	costs   []uint64
}

// Of returns the ending of a verdict's request, which got that response, or nil if it has reserved nothing under a list.
func Of(v *engine.Verdict, response *policy.Response) *Ending {
	list := policy.Of(v.Domain)
	if list == nil || v.Code != engine.Allowed {
		return nil
	}
	e := &Ending{domain: v.Domain.Name}
	for _, r := range v.Receipt() {
		if item := list.ItemOf(r.Limit); item != nil {
			e.receipt, e.costs = append(e.receipt, r), append(e.costs, item.Charging.Final(r.Estimate, response))
		}
	}
	if e.receipt == nil {
		return nil
	}
	return e
}

// Settle ends the request.
func (e *Ending) Settle(replica *engine.Engine, now time.Time) {
	replica.Settle(e.domain, e.receipt, e.costs, now)
}
