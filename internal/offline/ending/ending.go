// Package ending stands in for the Envoy that `generate` configures, where a test or a replay has none: it hands a
// request's receipt back when the request ends. It knows no clock, log or test file.
package ending

import (
	"slices"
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
type Ending struct{ call limits.Call }

// Of returns the ending of a verdict's request, which got that response, or nil if it has reserved nothing under a list.
func Of(v *engine.Verdict, response *policy.Response) *Ending {
	if v.Domain == nil || v.Code != engine.Allowed {
		return nil
	}
	e := &Ending{limits.Call{Domain: v.Domain.Name}}
	for _, d := range v.Call().Descriptors {
		if d.Match != nil && d.Phase == limits.Reserve {
			d.Entries, d.Phase = slices.Clone(d.Entries), limits.Settle
			d.Cost = policy.Of(v.Domain).ItemOf(d.Match.Limits[0]).Charging.Final(d.Cost, response)
			e.call.Descriptors = append(e.call.Descriptors, d)
		}
	}
	if e.call.Descriptors == nil {
		return nil
	}
	return e
}

// Settle ends the request.
func (e *Ending) Settle(replica *engine.Engine, now time.Time) {
	replica.Decide(&e.call, now).Release()
}
