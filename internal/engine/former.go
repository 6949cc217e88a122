package engine

import (
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// moveFormerUsage moves to each limit's counter the usage and cooldown of its [limits.Limit.FormerCounter], when this replica
// first meets it. The usage goes as a parcel that every replica numbers alike, so it arrives once.
func (e *Engine) moveFormerUsage(call *limits.Call, plan Plan, now time.Time) {
	for i := range plan {
		p := &plan[i]
		former, has := p.Limit.FormerCounter(call.Domain, call.Descriptors[p.Descriptor].Entries)
		if !has || p.Amount == 0 || e.last.of(p.Counter).sequence != 0 {
			continue
		}
		do := func(ops ...store.Op) ([]store.Result, bool) {
			results := make([]store.Result, len(ops))
			e.options.Store.Do(store.Request{Ops: ops, Split: true, Now: now, Deadline: deadlineOf(call, now)}, results)
			return results, results[0].Err == nil && results[len(ops)-1].Err == nil
		}
		peek := store.Action{Kind: store.Peek, Role: store.Advisory, Terms: p.Terms}
		found, ok := do(store.Op{Counter: former, Action: peek}, store.Op{Counter: p.Counter, Action: peek})
		old := found[0].After
		if !ok || isUnused(&old) {
			continue
		}
		move := peek
		move.Kind, move.At, move.Parcel = store.Deliver, old.At, &store.Parcel{Number: 1, Until: old.At + p.Period}
		move.Cost, move.Cooldown = max(found[1].Left-found[0].Left, 0), max(old.CooldownEnd-old.At, 0)
		if _, ok := do(store.Op{Counter: p.Counter, Action: move}); ok {
			peek.Kind = store.Clear
			do(store.Op{Counter: former, Action: peek})
		}
	}
}
