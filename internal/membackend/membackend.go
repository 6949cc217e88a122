// Package membackend keeps counters in bounded memory. It is the store when there is no Redis, counts a replica's
// shares while Redis is away, and runs rule tests. It goes by each request's time, unless it is given a clock.
//
// When it is full it forgets a counter that is in use. Counters fall into three groups: short periods, quotas, and
// spent counters. The largest group loses its least recently used counter, so a flood in one group spares the others.
package membackend

import (
	"sync"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// DefaultSize is the size for a service: about 35 MiB when full.
const DefaultSize = 150_000

// Unbounded is the size of a backend that never evicts, and drops each counter when it expires. Its clock must not step back.
const Unbounded = -1

// MarksPerCounter bounds the marks of all counters together, as a multiple of the size. Only a sliding log, which has one
// for each call in its period, can have more than its part.
const MarksPerCounter = 32

// Backend is a [store.Store] that never fails. It holds as many counters as its size, of whatever kind. A counter whose
// budget is whole again takes no room from one that is in use. Only past the size does it evict one, which gives that
// client its budget back.
type Backend struct {
	// Clock, if set before the first request, is read in place of each request's time. A service needs that: its requests
	// can come out of order, after waiting for Redis, and a much older one would pass for a step back of the clock.
	Clock func() time.Time

	evicted func()

	mu       sync.Mutex
	table    table
	requests uint64

	// For the request being decided.
	open     map[limits.CounterID]*openCounter
	opened   []openCounter
	counters []*store.Counter
}

type openCounter struct {
	store.Counter
	basis uint64
}

// expiresAt keeps a counter that is made from something else for as long as its reservations, which would go with it.
func (c *openCounter) expiresAt(op *store.Op, now float64) float64 {
	if c.basis != 0 {
		return max(c.ExpiresAt(&op.Terms), now+op.Lease)
	}
	return c.ExpiresAt(&op.Terms)
}

// New returns a backend for size counters. evicted, which may be nil, hears of each eviction and must not block.
func New(size int, evicted func()) *Backend {
	b := &Backend{evicted: evicted, open: map[limits.CounterID]*openCounter{}}
	b.table.init(size)
	return b
}

// Do implements [store.Store].
func (b *Backend) Do(r store.Request, results []store.Result) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.now(&r)
	if !r.Split {
		b.apply(r.Ops, r.Others, now, results)
		return
	}
	for _, group := range store.ByCounter(r.Ops) {
		ops, replies := make([]store.Op, len(group)), make([]store.Result, len(group))
		for n, i := range group {
			ops[n] = r.Ops[i]
		}
		b.apply(ops, r.Others, now, replies)
		for n, i := range group {
			results[i] = replies[n]
		}
	}
}

// DoFrom is Do, in one step, for counters that are made from something else. bases[i] names what the counter of Ops[i] is to be
// made from. If it was made from anything else, start is shown it with the time of its last change, and may give a state for it
// to begin anew with. It then has no reservations.
func (b *Backend) DoFrom(r store.Request, bases []uint64, start func(i int, old store.State, changedAt float64) (store.State, bool), results []store.Result) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range r.Ops {
		id := r.Ops[i].Counter
		old := b.table.get(id)
		if b.open[id] != nil || old.basis == bases[i] && old.changedAt != 0 {
			continue
		}
		c := b.openAs(id, old.state, bases[i])
		c.Changed = true
		if state, anew := start(i, old.state, old.changedAt); anew {
			c.State = state
			b.table.drop(leasesID(id, 0))
		}
	}
	b.apply(r.Ops, r.Others, b.now(&r), results)
}

func (b *Backend) openAs(id limits.CounterID, state store.State, basis uint64) *openCounter {
	b.opened = append(b.opened, openCounter{Counter: store.Counter{State: state}, basis: basis})
	b.open[id] = &b.opened[len(b.opened)-1]
	return b.open[id]
}

func (b *Backend) now(r *store.Request) float64 {
	if b.Clock != nil {
		return store.Instant(b.Clock())
	}
	return store.Instant(r.Now)
}

func (b *Backend) apply(ops []store.Op, others store.Tally, now float64, results []store.Result) {
	b.counters = b.counters[:0]
	for i := range ops {
		id := ops[i].Counter
		if b.open[id] == nil {
			stored := b.table.get(id)
			b.openAs(id, stored.state, stored.basis)
		}
		b.loadRecords(&b.open[id].Counter, &ops[i])
		b.counters = append(b.counters, &b.open[id].Counter)
	}
	store.Apply(ops, others, b.counters, now, results)
	b.requests++
	for i := range ops {
		results[i].After.Sequence = b.requests
		if c := b.open[ops[i].Counter]; c.Changed {
			b.table.put(ops[i].Counter, content{state: c.State, basis: c.basis, changedAt: now}, tierOf(&results[i]), c.expiresAt(&ops[i], now))
		}
		b.storeRecords(b.counters[i], &ops[i], &results[i], now)
	}
	for i := range ops {
		delete(b.open, ops[i].Counter)
	}
	b.opened = b.opened[:0]
	for range b.table.trim(now) {
		if b.evicted != nil {
			b.evicted()
		}
	}
}

// Len returns how many counters and records are held.
func (b *Backend) Len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.table.entries)
}

// briefFor is how soon a counter must be whole again to be of the brief tier.
const briefFor = 2 * time.Minute

func tierOf(r *store.Result) tier {
	switch {
	case r.Wait > 0 && r.Wait != store.Never || r.Left <= 0:
		return exhausted
	case r.Reset > briefFor:
		return lasting
	default:
		return brief
	}
}
