package engine

import (
	"math/rand/v2"
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// What matching and planning do only for a call that reserves or settles, or for a limit whose offences depend on that.

// Settles reports whether a call has a settle. Such a call must be decided even if its caller has left.
func (e *Engine) Settles(call *limits.Call) bool {
	domain := e.Rules().Domain(call.Domain)
	return slices.ContainsFunc(call.Descriptors, func(d limits.Descriptor) bool { return domain.Phased(d).Phase == limits.Settle })
}

// reachReserves has a call's settles reach the counters that their reserves may have taken from, though an override or a row
// has come between the two. On a counter that no longer applies, a settle ends a reservation and charges nothing else.
func (m *matched) reachReserves(call *limits.Call) {
	for i := range m.applied {
		a := &m.applied[i]
		if call.Descriptors[a.Descriptor].Phase != limits.Settle {
			continue
		}
		if a.Limit.Blocked() {
			a.Limit = a.Limit.BeforeRow()
		}
		a.ifReserved = a.lifted
		a.lifted = a.Limit.Algorithm.Traits().Holds // Its reserve was an ordinary call.
		a.unread = a.unread && a.unrecorded
	}
	consults := func(d limits.Descriptor) bool { return d.Match == nil && m.domain.Consults(d.Entries) }
	if m.domain == nil || !slices.ContainsFunc(call.Descriptors, consults) {
		return
	}
	reached := map[limits.CounterID]bool{}
	for _, a := range m.applied {
		if d := &call.Descriptors[a.Descriptor]; d.Phase == limits.Settle && a.counts() && a.Limit.Amount > 0 {
			reached[a.Limit.Counter(call.Domain, d.Entries)] = true
		}
	}
	for i, d := range call.Descriptors {
		if d.Phase != limits.Settle || d.Match != nil || d.Limit.Unit != 0 {
			continue
		}
		for l := range m.domain.Reachable(d.Entries) {
			if counter := l.Counter(call.Domain, d.Entries); !reached[counter] && !l.Algorithm.Traits().Holds {
				reached[counter] = true
				m.applied = append(m.applied, applied{Descriptor: i, Limit: l.WithAmount(max(l.Amount, 1)), ifReserved: true})
			}
		}
	}
	slices.SortStableFunc(m.applied, func(a, b applied) int { return a.Descriptor - b.Descriptor })
}

// placeWait is what a client that finds no place is told to wait.
const placeWait = time.Second

// useLeases has an operation read its counter's leases if it needs them, and use them for its descriptor's reservation.
func (p *planner) useLeases(op *Planned, d *limits.Descriptor) {
	l, traits := op.Limit, op.Algorithm.Traits()
	looks := l.Cooldown > 0 && op.Cost == 0 // It may be beside a reserve, and must not start a cooldown where that would not.
	if d.Phase == 0 && !traits.Places && !looks && l.Escalation == nil && p.only == 0 {
		return
	}
	op.Lease, op.Escalation = store.Micros(l.Lease), l.Escalation
	if d.Phase != 0 && !traits.Holds && p.only == 0 {
		op.Request, p.reserves = d.Request, true
		if d.Request == 0 {
			op.Request, op.Unique = limits.RequestID(rand.Uint64()|1), true
		}
	}
	switch {
	case !traits.Places:
	case d.Phase == limits.Reserve:
		op.Cost, op.NoOffence = 1, op.NoOffence || p.patient
	case d.Phase == 0:
		op.Cost = 0
	}
}

func settle(op *Planned, d *limits.Descriptor) {
	op.Kind, op.Role, op.Group = store.Settle, store.Advisory, 0
	switch {
	case !d.OwnCost:
		op.Kind, op.Cost = store.Release, 0
	case !op.ifReserved:
		op.Unreserved = op.Cost
	}
}
