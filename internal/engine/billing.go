package engine

import (
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
)

// TopUps is the top-ups as of one moment. It never changes.
type TopUps interface {
	// Added returns the sum of those on a counter whose windows, once moved, have not ended.
	Added(counter limits.CounterID, move algo.Move, now time.Time) uint64
}

// SetTopUps replaces the top-ups in force, with nil for none. Each lapses by itself.
func (e *Engine) SetTopUps(topUps TopUps) {
	e.changing.Lock()
	defer e.changing.Unlock()
	next := *e.policy.Load()
	next.topUps = topUps
	e.policy.Store(&next)
}

// bill puts in each fixed window's place a copy with its customer's billing day and top-ups.
func (p *policy) bill(m matched, call *limits.Call, now time.Time) {
	var ofOrigin uint64 // the top-ups that the next limit has too, since it is the same client's part of this one
	for i := range m.applied {
		a := &m.applied[i]
		if a.Limit.Unlimited || !a.Limit.Algorithm.Traits().Calendar {
			continue
		}
		entries := call.Descriptors[a.Descriptor].Entries
		a.Limit = m.domain.Billed(a.Limit, entries, p.tables.At(now))
		if p.topUps == nil {
			continue
		}
		added := ofOrigin + p.topUps.Added(a.Limit.Counter(call.Domain, entries), a.Limit.Move(now), now)
		ofOrigin = 0
		if a.Limit.SparesOthers() && !a.Limit.Pooled() {
			ofOrigin = added
		}
		a.Limit = a.Limit.ToppedUp(added)
	}
}
