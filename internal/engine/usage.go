package engine

import (
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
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
	Counter   limits.CounterID
	Amount    float64 // that the descriptor is held to: a bucket's burst, or the places in a leaky bucket's queue
	Unlimited bool    // by a row or an override, so the amount means nothing
	Varies    bool    // the amount depends on entries that the descriptor lacks
	Former    bool    // the limit does not apply now, and is here because it may have retained a count
	Current   Count
	Previous  *Count // nil unless the limit retains a count, and has yet to forget this one
}

// Count is the usage in a window, which is zero where the algorithm has none.
type Count struct {
	Used       float64
	Start, End time.Time
	Contract   *algo.Contract // at the window's last call; nil unless the limit retains its count, and there was one
}

// usageOps is how many counters are read at once: few enough that the calls which come meanwhile are not held up.
const usageOps = 256

// Usage reads the counters of each descriptor, as if it were alone in a call, and charges none. Unlike [Engine.Inspect] it
// says what has been counted, and not what a call would find: a client who is blocked or let through still has usage. A
// descriptor may lack entries that play no part in picking a counter. All must have the same keys.
func (e *Engine) Usage(domain string, descriptors []limits.Descriptor, now time.Time) ([]UsageReading, error) {
	r := usageReader{Engine: e, policy: e.policyAt(now), memory: newMemory(), domain: domain, now: now}
	if len(descriptors) > 0 && descriptors[0].Limit.Unit == 0 {
		r.picked = r.policy.rules.Domain(domain).PickedBy(descriptors[0].Entries)
	}
	for _, d := range descriptors {
		if err := r.add(d); err != nil {
			return nil, err
		}
	}
	results := make([]store.Result, len(r.ops))
	for start := 0; start < len(r.ops); start += usageOps {
		end := min(start+usageOps, len(r.ops))
		e.options.Store.Do(store.Request{Ops: r.ops[start:end], Split: true, Now: now}, results[start:end])
		for i := start; i < end; i++ {
			if results[i].Err != nil {
				return nil, results[i].Err
			}
			r.readings[r.places[i].reading].Limits[r.places[i].limit].note(&r.ops[i], &results[i], now)
		}
	}
	return r.readings, nil
}

// usageReader collects readings without their counts, and the operations that read those.
type usageReader struct {
	*Engine
	policy *policy
	memory *memory
	domain string
	now    time.Time
	picked []*limits.Limit

	readings []UsageReading
	ops      []store.Op
	places   []usagePlace // of each operation's result
}

type usagePlace struct{ reading, limit int }

func (r *usageReader) add(d limits.Descriptor) error {
	r.readings = append(r.readings, UsageReading{})
	reading := &r.readings[len(r.readings)-1]
	status := r.addLimits(d, false)
	if status.Unread {
		return ErrUnread
	}
	reading.Match = status.Match
	matched := len(reading.Limits)
	domain, tables := r.policy.rules.Domain(r.domain), r.policy.tables.At(r.now)
	for _, former := range []bool{false, true} {
		for _, l := range r.picked {
			other, sure := domain.Reach(l, d.Entries, tables)
			if sure == former || former && l.Retain == 0 {
				continue
			}
			if sure && tables.AnyUnread() {
				return ErrUnread
			}
			l = other.Match.Limits[0]
			counter := l.Counter(r.domain, other.Entries)
			at := slices.IndexFunc(reading.Limits, func(u Usage) bool { return u.Counter == counter })
			if at < 0 {
				r.addLimits(other, former)
			} else if u := &reading.Limits[at]; sure && at >= matched {
				u.Varies = u.Varies || r.policy.amountOf(r.memory, r.domain, other, r.now) != u.Amount
			}
		}
	}
	return nil
}

// amountOf is for a descriptor that has one limit.
func (p *policy) amountOf(m *memory, domain string, d limits.Descriptor, now time.Time) float64 {
	for _, a := range p.match(m, &limits.Call{Domain: domain, Descriptors: []limits.Descriptor{d}}, now).applied {
		return float64(a.Limit.Capacity())
	}
	return 0
}

// addLimits adds a descriptor's limits to the latest reading. It first brings over any usage that was counted elsewhere.
func (r *usageReader) addLimits(d limits.Descriptor, former bool) Status {
	call := &limits.Call{Domain: r.domain, Descriptors: []limits.Descriptor{d}}
	matched := r.policy.match(r.memory, call, r.now)
	if matched.statuses[0].Unread {
		return matched.statuses[0]
	}
	reading := &r.readings[len(r.readings)-1]
	counted := slices.DeleteFunc(matched.applied, func(a applied) bool { return a.Limit.Unlimited })
	plan := r.memory.plan[:0]
	for n := 0; n < len(counted); n++ {
		a, held := counted[n], counted[n].Limit
		if held.SparesOthers() { // A pool's usage is mostly other clients'.
			n++
			held = counted[n].Limit
			if a.Limit.Pooled() {
				a.Limit = held
			}
		}
		op, has := readingOf(a, call, r.policy.rules, r.now)
		if has {
			plan, r.ops = append(plan, op), append(r.ops, op.Op)
			r.places = append(r.places, usagePlace{len(r.readings) - 1, len(reading.Limits)})
		}
		reading.Limits = append(reading.Limits, Usage{
			Limit: held, Counter: op.Counter, Amount: float64(held.Capacity()), Unlimited: a.lifted || held.Uncapped, Former: former,
		})
	}
	if d.Match == nil {
		r.adopt(matched.rules, call, plan, r.now)
	}
	r.memory.plan = plan
	return matched.statuses[0]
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
	retained, running := r.After.State.Notes()
	u.Current.Start, u.Current.End = u.Limit.WindowUntil(r.WindowEnd)
	if op.Retain == 0 {
		return
	}
	start := u.startOf(op, r, running)
	if running != nil {
		u.Current.Contract = &running.Contract
	}
	u.Current.Start = time.UnixMicro(int64(start)).UTC()
	// The store's own clock says whether the count is still there, or one that has just expired would read as 0.
	if r.After.At >= start+op.Retain {
		return
	}
	u.Previous = new(Count)
	u.Previous.Start, u.Previous.End = u.Limit.WindowUntil(start)
	if r.Retained.At != start {
		return
	}
	u.Previous.Used = r.Retained.Total
	if retained != nil {
		u.Previous.Start, u.Previous.Contract = time.UnixMicro(int64(retained.Start)).UTC(), &retained.Contract
	}
}

// startOf returns when the running window began. That is off the calendar around a change of a row's starts.
func (u *Usage) startOf(op *store.Op, r *store.Result, running *algo.Note) float64 {
	regular := store.Instant(u.Current.Start)
	if running != nil && running.Start != regular {
		return running.Start
	}
	// If the window that was moved had no usage until then, it began where the retained one ended, by the calendar before.
	move, ended := op.Billing.Move, r.Retained.At
	if move.To == r.WindowEnd && ended > move.After-op.Period*16/15 && u.Limit.Boundaries(time.UnixMicro(int64(ended)))[0] != ended {
		return ended
	}
	return max(regular, ended)
}
