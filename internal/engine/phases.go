package engine

import (
	"math/rand/v2"
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// phased returns the call with its reserves and settles marked as such, without the entries that said so, and with each
// request for a list turned into a descriptor for each item that applies. Every later step, and every observer, sees only
// that. Most calls to a tree need none of this, and are returned as they are.
func phased(m *memory, p *policy, call *limits.Call, now time.Time) *limits.Call {
	domain := p.rules.Domain(call.Domain)
	m.call = *call
	if (domain == nil || domain.List == nil) && !slices.ContainsFunc(call.Descriptors, mayHavePhase) {
		return call
	}
	m.expansion.Reset()
	for i := range call.Descriptors {
		d := &m.descriptor
		*d = domain.Phased(call.Descriptors[i])
		d.Form = domain.FormOf(d)
		if d.Form == limits.Ordered || d.Form == limits.Client {
			m.expansion.Add(*d)
			continue
		}
		if d.Request == 0 {
			d.Request = limits.RequestID(rand.Uint64() | 1)
		}
		domain.List.Expand(&m.expansion, d, call.CostOf(d), p.tables.At(now))
	}
	m.call.Descriptors = m.expansion.Descriptors
	return &m.call
}

// Call returns the call as it was decided, whose descriptors are those of Statuses and Outcomes.
func (v *Verdict) Call() *limits.Call { return &v.memory.call }

func mayHavePhase(d limits.Descriptor) bool {
	return len(d.Entries) > 0 && (*limits.Domain)(nil).PhaseOf(d.Entries[len(d.Entries)-1].Key) != 0
}

// Settles reports whether a call has a settle. Such a call must be decided even if its caller has left.
func (e *Engine) Settles(call *limits.Call) bool {
	domain := e.Rules().Domain(call.Domain)
	return slices.ContainsFunc(call.Descriptors, func(d limits.Descriptor) bool { return domain.Phased(d).Phase == limits.Settle })
}

// Places are the places under concurrency limits that one call took. They outlive its verdict.
type Places struct{ undo []store.Op }

// Places returns those that the verdict's call took.
func (v *Verdict) Places() (p Places) {
	for i, m := 0, v.memory; i < len(m.plan); i++ {
		if op := &m.plan[i].Op; op.Request != 0 && op.Kind == store.Take && op.Algorithm.Traits().Places && m.coordination.results[i].Reserved {
			p.undo = append(p.undo, *op)
			p.undo[len(p.undo)-1].Kind = store.Undo
		}
	}
	return p
}

// Vacate gives up the places of a call whose answer its caller did not wait for. Envoy cancels a call when its client
// leaves, and then sends no settle. If the store fails, the places come back with their leases.
func (e *Engine) Vacate(p Places, now time.Time) {
	if len(p.undo) > 0 {
		e.options.Store.Do(store.Request{Ops: p.undo, Now: now, Split: true}, make([]store.Result, len(p.undo)))
	}
}
