package engine

import (
	"slices"
	"time"

	"envoy-rls/internal/limits"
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
