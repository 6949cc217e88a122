package admin

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"envoy-rls/internal/desc"
)

// Envoy cancels a call whenever its client leaves, so abandoned calls are a finding only from this number and this share.
const (
	abandoned      = "abandoned"
	leastAbandoned = 10
	shareAbandoned = 0.01
)

// rejectionCauses has the reasons of envoy_rls_rejected_calls_total. Calls past a bound are refused, and the others fail.
var rejectionCauses = map[string]struct {
	cause     string
	pastBound bool
}{
	"overloaded":      {"A replica had too many calls waiting for Redis or for a core.", true},
	"too_large":       {"A call was past a bound on its size.", true},
	abandoned:         {cause: "Envoy gave up first: its timeout passed, or its client left. A replica may be short of CPU."},
	"no_rules":        {cause: "A replica had loaded no rules yet."},
	"malformed":       {cause: "The message was not a RateLimitRequest."},
	"no_domain":       {cause: "The caller sent no domain."},
	"no_authz_domain": {cause: "An authorization call found no one domain with limits. Set the context extension domain, or --authz-domain."},
	"no_descriptors":  {cause: "The caller sent no descriptors."},
	"panic":           {cause: "The service has a bug. See its log."},
}

// rejections is for calls on which no rule was tried.
func (e evidence) rejections() *Finding {
	counts := map[string]uint64{}
	for reason, series := range e.view.Traffic.Rejected {
		if n := series.Last(time.Minute).Total(); n > 0 {
			counts[reason] = n
		}
	}
	decided := e.view.Traffic.Calls.Last(time.Minute).Total()
	if n := counts[abandoned]; len(counts) == 0 || len(counts) == 1 && n > 0 && (n < leastAbandoned || float64(n) < shareAbandoned*float64(decided+n)) {
		return nil
	}
	f := &Finding{Severity: Warning, Advice: "No rule was tried on them, so they are in none of the lists below."}
	reasons := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	var all uint64
	for _, reason := range reasons {
		all += counts[reason]
		f.Lines = append(f.Lines, e.describeRejection(reason, counts[reason]))
	}
	f.Summary = plural(all, "call") + " got no verdict in the last minute: " + desc.Printable(strings.Join(reasons, ", "))
	return f
}

func (e evidence) describeRejection(reason string, n uint64) string {
	line := desc.Printable(reason) + ": " + plural(n, "call")
	switch r, known := rejectionCauses[reason]; {
	case !known: // It is from a replica of a later release.
		return line + "."
	case !r.pastBound:
		return line + ", left to Envoy's failure_mode_deny. " + r.cause
	case e.shadowMode:
		return line + ", passed unchecked. " + r.cause
	default:
		return line + ", refused. " + r.cause
	}
}
