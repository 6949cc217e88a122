package engine

import (
	"cmp"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// conclude draws the verdict from the results of a plan. With shadow, no call is refused.
func conclude(m *memory, matched matched, plan Plan, results []result, shadow bool) *Verdict {
	var full store.FullGroups
	m.outcomes = m.outcomes[:0]
	for i := range plan {
		if !plan[i].ifReserved || results[i].Reserved {
			m.outcomes = append(m.outcomes, Outcome{})
			o := &m.outcomes[len(m.outcomes)-1]
			o.set(&plan[i], &results[i])
			full.Add(o.Group, o.Fits)
		}
	}
	var tally store.Tally
	for i := range m.outcomes {
		o := &m.outcomes[i]
		tally.Add(o.Role, full.HasRoom(o.Group, o.Fits))
	}
	for i := range matched.statuses {
		s := &matched.statuses[i]
		s.Outcomes, s.Shown, s.Refused = nil, nil, false
	}

	v := &m.verdict
	*v = Verdict{Rules: matched.rules, Domain: matched.domain, Statuses: matched.statuses, Outcomes: m.outcomes, memory: m}
	switch {
	case tally.Passes():
		v.pass(shadow)
	case shadow:
		v.Cause, _ = obstacle(v.Outcomes, tally)
		v.Reason, v.Shadowed = ShadowRefusal, true
	default:
		var wait time.Duration
		v.Cause, wait = obstacle(v.Outcomes, tally)
		v.Code, v.Reason = Refused, v.Cause.Reason
		if wait != store.Never {
			v.RetryAfter = max(wholeSeconds(wait), time.Second)
		}
	}

	for i := range v.Outcomes {
		o := &v.Outcomes[i]
		o.Effect = cmp.Or(o.Effect, v.effectOf(o, full))
		status := &v.Statuses[o.Descriptor]
		status.Outcomes = v.Outcomes[i-len(status.Outcomes) : i+1]
	}
	for i := range v.Statuses {
		v.Statuses[i].show()
	}
	if len(v.Outcomes) > 1 {
		discountLooks(v.Outcomes)
		discountParts(v.Outcomes)
	}
	return v
}

// discountLooks takes the effect from each look that only stands in for a reserve on its counter, so that their request
// is counted once.
func discountLooks(outcomes []Outcome) {
	var reserved map[limits.CounterID]bool
	for i := range outcomes {
		if o := &outcomes[i]; o.Reserves && o.Effect != NoEffect {
			if reserved == nil {
				reserved = map[limits.CounterID]bool{}
			}
			reserved[o.Counter] = true
		}
	}
	for i := range outcomes {
		if o := &outcomes[i]; o.Cost == 0 && !o.Reserves && o.Effect.OfRequest() && reserved[o.Counter] {
			o.Effect = NoEffect
		}
	}
}

// discountParts has a shared counter and a descriptor's own part of it count a request once, since observers know both by
// one rule. The part has the effect only if it lacks room.
func discountParts(outcomes []Outcome) {
	for i := 1; i < len(outcomes); i++ {
		switch shared, part := &outcomes[i-1], &outcomes[i]; {
		case !shared.Limit.SparesOthers() || !part.Limit.Private():
		case !shared.Effect.OfRequest():
		case part.Fits:
			part.Effect = NoEffect
		default:
			shared.Effect = NoEffect
		}
	}
}

func (o *Outcome) set(p *Planned, r *result) {
	*o = Outcome{
		Limit: p.Limit, Descriptor: p.Descriptor, Counter: p.Counter, Role: p.Role, Group: p.Group,
		Cost: p.Cost, Capacity: cmp.Or(r.capacity, p.Capacity), Failure: r.failure, Reserves: p.Request != 0 && p.Kind == store.Take, Result: r.Result,
	}
	o.After = store.Snapshot{} // It is the engine's own business.
	switch {
	case p.Kind == store.Refund && p.Limit.Charge != limits.ChargeAlways:
		o.Effect, o.Wait = RefundIgnored, 0
	case p.Kind == store.Refund:
		o.Effect, o.Wait = RefundTaken, 0
	case p.Kind.Settles():
		o.Effect, o.Wait = Settled, 0
	case p.Limit.Uncapped:
		o.Fits, o.Wait, o.Hold = true, 0, 0
	case o.Fits:
	case p.Limit.Shadow:
		o.Reason = ShadowRefusal
	case o.Failure != "":
		o.Reason = BackendFailure
	case o.Cooling:
		o.Reason = Cooldown
	default:
		o.Reason = OverLimit
	}
}

// pass completes the verdict of a call that no limit refuses.
func (v *Verdict) pass(shadow bool) {
	for i := range v.Outcomes {
		o := &v.Outcomes[i]
		switch {
		case o.Failure == limits.FailError:
			v.Code, v.Reason, v.Cause, v.Hold = Unavailable, BackendFailure, o, 0
			return
		case o.Failure != "" && v.Reason != BackendFailure:
			v.Reason, v.Cause = BackendFailure, o
		case o.Reason == ShadowRefusal && v.Reason == "":
			v.Reason, v.Cause = ShadowRefusal, o
		}
		if !shadow && !o.Limit.Shadow {
			v.Hold = max(v.Hold, o.Hold)
		}
	}
}

// obstacle returns the limit that refused the call for longest, and the wait until the same call passes. That may be
// longer still, if the refused call took the last of another limit.
func obstacle(outcomes []Outcome, tally store.Tally) (cause *Outcome, wait time.Duration) {
	for i := range outcomes {
		if o := &outcomes[i]; o.Role == store.Enforced {
			wait = max(wait, o.Wait)
			if !o.Fits && (cause == nil || o.Wait > cause.Wait) {
				cause = o
			}
		}
	}
	soonestQuota, quotaWait := soonestGroup(outcomes)
	if soonestQuota == nil {
		return cause, wait
	}
	if !tally.QuotaFits && (cause == nil || soonestQuota.Wait > cause.Wait) {
		cause = soonestQuota
	}
	return cause, max(wait, quotaWait)
}

// soonestGroup finds the group of quotas that has room again first. It returns that wait, and the limit that refuses longest
// in the group.
func soonestGroup(outcomes []Outcome) (cause *Outcome, wait time.Duration) {
	type obstacle struct {
		cause *Outcome
		wait  time.Duration
	}
	var groups map[store.Group]obstacle
	for i := range outcomes {
		if o := &outcomes[i]; o.Role == store.Quota && o.Group != 0 {
			if groups == nil {
				groups = map[store.Group]obstacle{}
			}
			g := groups[o.Group]
			if g.cause == nil || !o.Fits && (g.cause.Fits || o.Wait > g.cause.Wait) {
				g.cause = o
			}
			groups[o.Group] = obstacle{g.cause, max(g.wait, o.Wait)}
		}
	}
	for i := range outcomes {
		o := &outcomes[i]
		if g := cmp.Or(groups[o.Group], obstacle{o, o.Wait}); o.Role == store.Quota && (cause == nil || g.wait < wait) {
			cause, wait = g.cause, g.wait
		}
	}
	return cause, wait
}

func (v *Verdict) effectOf(o *Outcome, full store.FullGroups) Effect {
	switch {
	case !o.Fits && (o.Limit.Shadow || v.Shadowed):
		return WouldDeny
	case !o.Fits && v.Code == Refused:
		return Denied
	case v.Code == Allowed && o.Counted() && (!o.Fits || v.Shadowed || full.HasRoom(o.Group, true)):
		return Admitted
	default:
		return NoEffect
	}
}

// show picks the limit that stands for the descriptor.
func (s *Status) show() {
	var shown *Outcome
	for i := range s.Outcomes {
		if o := &s.Outcomes[i]; shown == nil || o.moreUrgent(shown) {
			shown = o
		}
	}
	if shown != nil && (shown.refuses() || shown.Counted()) {
		s.Shown, s.Refused = shown, shown.refuses()
	}
}

// moreUrgent reports whether a client would rather hear of o than of other.
func (o *Outcome) moreUrgent(other *Outcome) bool {
	if o.refuses() && other.refuses() {
		return o.Wait > other.Wait
	}
	return cmp.Or(cmp.Compare(o.rank(), other.rank()), cmp.Compare(o.Remaining(), other.Remaining())) < 0
}

func (o *Outcome) rank() int {
	switch {
	case o.refuses():
		return 0
	case !o.Counted():
		return 3
	case !o.Limit.Enforced():
		return 2
	default:
		return 1
	}
}
