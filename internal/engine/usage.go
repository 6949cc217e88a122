package engine

import (
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// UsageReading is the usage of one descriptor.
type UsageReading struct {
	Match  Match
	Limits []Usage // those that have a counter, even if an override has set it aside
}

// Usage is what one limit has counted.
type Usage struct {
	Limit     *limits.Limit
	Amount    float64 // that the descriptor is held to: a bucket's burst, or the places in a leaky bucket's queue
	Unlimited bool    // by a row or an override, so the amount means nothing
	Current   Count
	Previous  *Count // nil unless the limit retains a count, and has yet to forget this one
}

// Count is the usage in a window, which is zero where the algorithm has none.
type Count struct {
	Used       float64
	Start, End time.Time
}

// usageOps is how many counters are read at once: few enough that the calls which come meanwhile are not held up.
const usageOps = 256

// Usage reads the counters of each descriptor, as if it were alone in a call, and changes none. Unlike [Engine.Inspect] it
// says what has been counted, and not what a call would find: a client who is blocked or let through still has usage.
func (e *Engine) Usage(domain string, descriptors []limits.Descriptor, now time.Time) ([]UsageReading, error) {
	m, p := newMemory(), e.policyAt(now)
	readings := make([]UsageReading, len(descriptors))
	var ops []store.Op
	var readers []*Usage // of each operation
	for i := range descriptors {
		call := &limits.Call{Domain: domain, Descriptors: descriptors[i : i+1]}
		matched := p.match(m, call, now)
		if matched.statuses[0].Unread {
			return nil, ErrUnread
		}
		counted := slices.DeleteFunc(matched.applied, func(a applied) bool { return a.Limit.Unlimited })
		readings[i] = UsageReading{Match: matched.statuses[0].Match, Limits: make([]Usage, 0, len(counted))}
		plan := m.plan[:0]
		for n := 0; n < len(counted); n++ {
			a, held := counted[n], counted[n].Limit
			if held.SparesOthers() { // A pool's usage is mostly other clients'.
				n++
				held = counted[n].Limit
				if a.Limit.Pooled() {
					a.Limit = held
				}
			}
			readings[i].Limits = append(readings[i].Limits, Usage{Limit: held, Amount: float64(held.Capacity()), Unlimited: a.lifted || held.Uncapped})
			if reading, has := readingOf(a, call, p.rules, now); has {
				plan, ops = append(plan, reading), append(ops, reading.Op)
				readers = append(readers, &readings[i].Limits[len(readings[i].Limits)-1])
			}
		}
		e.moveFormerUsage(call, plan, now)
		m.plan = plan
	}

	results := make([]store.Result, len(ops))
	for start := 0; start < len(ops); start += usageOps {
		end := min(start+usageOps, len(ops))
		e.options.Store.Do(store.Request{Ops: ops[start:end], Split: true, Now: now}, results[start:end])
		for i := start; i < end; i++ {
			if results[i].Err != nil {
				return nil, results[i].Err
			}
			readers[i].note(&ops[i], &results[i], now)
		}
	}
	return readings, nil
}

// readingOf returns the operation that reads a limit's counter, if it has one.
func readingOf(a applied, call *limits.Call, rules *limits.RuleSet, now time.Time) (reading Planned, has bool) {
	l := a.Limit
	reading.applied, reading.Counter = a, l.Counter(call.Domain, call.Descriptors[0].Entries)
	if l.Amount == 0 && !l.Algorithm.Traits().DeepDebt { // Its arithmetic needs a rate, so take the one that it was counted by.
		if l.Rule == nil || rules.Limits[l.Index].Amount == 0 {
			return reading, false
		}
		l = rules.Limits[l.Index]
	}
	reading.Action = store.Action{Kind: store.Peek, Role: store.Advisory, Terms: termsOf(l, now)}
	reading.Need = 1
	if l.Algorithm.Traits().Places {
		reading.Lease = store.Micros(l.Lease)
	}
	return reading, true
}

// note takes in what was read from the limit's counter.
func (u *Usage) note(op *store.Op, r *store.Result, now time.Time) {
	if op.Algorithm.Traits().Holds {
		u.Current.Used, u.Amount = r.Used, min(u.Amount, r.Used+r.Left)
		return
	}
	u.Current.Used = op.Capacity - r.Left
	if op.Algorithm.Traits().Slides {
		u.Current.Start, u.Current.End = now.UTC().Add(-u.Limit.Period()), now.UTC()
	}
	if r.WindowEnd == 0 {
		return
	}
	u.Current.Start, u.Current.End = u.Limit.WindowUntil(r.WindowEnd)
	// The store's own clock says whether the count is still there, or one that has just expired would read as 0.
	start, storeNow := store.Instant(u.Current.Start), r.WindowEnd-store.Micros(r.Reset)
	if op.Retain == 0 || storeNow >= start+op.Retain {
		return
	}
	u.Previous = new(Count)
	u.Previous.Start, u.Previous.End = u.Limit.WindowUntil(start)
	if r.Retained.At == start {
		u.Previous.Used = r.Retained.Total
	}
}
