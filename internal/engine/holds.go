package engine

import (
	"slices"
	"sync"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// DefaultMaxHeld is half of the 1,024 calls that Envoy's default circuit breaker lets one Envoy have open, over all
// replicas. Past those, its requests pass unchecked, whichever limits they have.
const DefaultMaxHeld = 512

// holdBudget counts the replies that this replica is delaying, for a leaky bucket or for a place. A call takes a place before it is decided, because a
// leaky bucket must know whether it may make the call wait. A place comes free by the clock, so no front end can leak one.
type holdBudget struct {
	mu       sync.Mutex
	deciding int
	ends     []time.Time // of the holds, soonest first
}

// reserve takes a place, if fewer than size are taken. The caller must then call keep.
func (b *holdBudget) reserve(now time.Time, size int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.ends) > 0 && !b.ends[0].After(now) {
		b.ends = b.ends[1:]
	}
	if b.deciding+len(b.ends) >= size {
		return false
	}
	b.deciding++
	return true
}

// keep keeps a reserved place for the length of a hold, which may be 0.
func (b *holdBudget) keep(now time.Time, hold time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deciding--
	if hold > 0 {
		end := now.Add(hold)
		i, _ := slices.BinarySearchFunc(b.ends, end, time.Time.Compare)
		b.ends = slices.Insert(b.ends, i, end)
	}
}

// mayWait reports whether a call has a limit that can delay its reply.
func (m matched) mayWait() bool {
	return slices.ContainsFunc(m.applied, func(a applied) bool {
		traits := a.Limit.Algorithm.Traits()
		return traits.Holds || traits.Places
	})
}

// decideWaiting decides such a call, within the budget. waited is the time that it has spent waiting for a place.
func (e *Engine) decideWaiting(m *memory, call *limits.Call, matched matched, now time.Time) (v *Verdict, waited time.Duration) {
	holds := matched.mayHold(call)
	options := e.planOptions()
	options.noHold = holds && !e.holds.reserve(now, e.options.MaxHeld/e.Replicas())
	options.patient = e.options.AwaitPlaces
	v = e.decide(m, call, matched, now, options)

	turnedAway := false
	if v.Code == Refused && options.patient {
		waited, turnedAway = e.awaitPlace(m, call, matched, options)
	}
	if waited > 0 {
		v = conclude(m, matched, m.plan, m.coordination.results, false)
	}
	if options.noHold || turnedAway {
		v.blameCrowding(call)
	}
	if holds && !options.noHold {
		e.holds.keep(now.Add(waited), v.Hold)
	}
	return v, waited
}

// mayHold reports whether a leaky bucket could delay the call's reply.
func (m matched) mayHold(call *limits.Call) bool {
	for i := range m.applied {
		a := &m.applied[i]
		d := &call.Descriptors[a.Descriptor]
		if a.Limit.Algorithm.Traits().Holds && a.counts() && a.Limit.Enforced() && !d.Reports() && call.CostOf(d) > 0 {
			return true
		}
	}
	return false
}

// allowHold says for how long a leaky bucket may delay the call.
func (p *planner) allowHold(op *Planned) {
	op.MaxHold = store.Micros(maxHold(op.Limit, p.call))
	if p.noHold && !op.Limit.Shadow {
		op.MaxHold, op.NoOffence = 0, true // It may lack room only because others are being held.
	}
}

func maxHold(l *limits.Limit, call *limits.Call) time.Duration {
	if call.Timeout > 0 {
		return min(l.MaxWait, call.MaxWait())
	}
	return l.MaxWait
}

// blameCrowding gives a call that got no place the reason for its refusal, if with one it would have been held.
func (v *Verdict) blameCrowding(call *limits.Call) {
	for i := range v.Outcomes {
		o := &v.Outcomes[i]
		traits := o.Limit.Algorithm.Traits()
		if o.Reason == OverLimit && (traits.Holds && o.Wait <= maxHold(o.Limit, call) || traits.Places && o.Limit.MaxWait > 0) {
			o.Reason = TooManyHeld
		}
	}
	if v.Code == Refused {
		v.Reason = v.Cause.Reason
	}
}
