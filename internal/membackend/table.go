package membackend

import (
	"container/heap"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// tier is a kind of counter. A full table evicts from its largest tier, so a flood of new keys pushes out its own kind,
// and each other kind keeps at least a third of the table.
type tier uint8

const (
	brief     tier = iota // whole again soon, so little is lost with one
	lasting               // quotas
	exhausted             // refusing now
	tiers
)

// table is the counters, indexed three ways: by ID, by when they expire, and within each tier by when they were last used.
type table struct {
	size     int
	allMarks int

	entries  map[limits.CounterID]*entry
	byExpiry expiryHeap
	recent   [tiers]entry // the heads of rings, in which the next of the head is the least recently used
	count    [tiers]int
	marks    [tiers]int

	// removed is a list of entries to use again. A full table is much work for the collector, so a flood must leave no garbage.
	removed *entry
}

// content is what an entry holds: a counter, or one of its records.
type content struct {
	state     store.State
	basis     uint64 // see [Backend.DoFrom]
	changedAt float64

	leases      *store.Leases
	reservation *store.Reservation
	deliveries  *store.Deliveries
}

type entry struct {
	id limits.CounterID
	content
	expires float64

	tier       tier
	heapIndex  int
	prev, next *entry
}

func (t *table) init(size int) {
	t.size, t.entries = size, map[limits.CounterID]*entry{}
	for i := range t.recent {
		t.recent[i].prev, t.recent[i].next = &t.recent[i], &t.recent[i]
	}
}

func (t *table) get(id limits.CounterID) content {
	e := t.entries[id]
	if e == nil {
		return content{}
	}
	t.unlink(e)
	t.link(e)
	return e.content
}

func (t *table) put(id limits.CounterID, c content, home tier, expires float64) {
	e := t.entries[id]
	if e == nil {
		e = t.unused()
		e.id, e.expires = id, expires
		t.entries[id] = e
		heap.Push(&t.byExpiry, e)
	} else {
		t.unlink(e)
	}
	e.content, e.tier, e.expires = c, home, expires
	t.link(e)
	heap.Fix(&t.byExpiry, e.heapIndex)
}

// trim makes the table fit its size, and returns how many counters it evicted that had not expired.
func (t *table) trim(now float64) (evicted int) {
	if t.size == Unbounded {
		for len(t.byExpiry) > 0 && t.byExpiry[0].expires <= now {
			t.remove(t.byExpiry[0])
		}
		return 0
	}
	for len(t.entries) > t.size || t.allMarks > t.size*MarksPerCounter && len(t.entries) > 1 {
		victim := t.byExpiry[0]
		if victim.expires > now {
			victim = t.leastMissed()
			evicted++
		}
		t.remove(victim)
	}
	return evicted
}

func (t *table) drop(id limits.CounterID) {
	if e := t.entries[id]; e != nil {
		t.remove(e)
	}
}

func (t *table) remove(e *entry) {
	t.unlink(e)
	heap.Remove(&t.byExpiry, e.heapIndex)
	delete(t.entries, e.id)
	*e = entry{next: t.removed}
	t.removed = e
}

func (t *table) unused() *entry {
	e := t.removed
	if e == nil {
		return new(entry)
	}
	t.removed = e.next
	return e
}

// leastMissed returns the least recently used counter of the tier that has most of what the table has too much of.
func (t *table) leastMissed() *entry {
	load := &t.count
	if len(t.entries) <= t.size {
		load = &t.marks
	}
	largest := brief
	for i := range tiers {
		if load[i] > load[largest] {
			largest = i
		}
	}
	return t.recent[largest].next
}

// link makes e the most recently used of its tier.
func (t *table) link(e *entry) {
	head := &t.recent[e.tier]
	e.prev, e.next = head.prev, head
	e.prev.next, head.prev = e, e
	t.account(e, 1)
}

func (t *table) unlink(e *entry) {
	e.prev.next, e.next.prev = e.next, e.prev
	t.account(e, -1)
}

func (t *table) account(e *entry, sign int) {
	t.count[e.tier] += sign
	t.marks[e.tier] += sign * len(e.state.Marks)
	t.allMarks += sign * len(e.state.Marks)
}

// expiryHeap is a [heap.Interface] with the soonest to expire first.
type expiryHeap []*entry

func (h expiryHeap) Len() int           { return len(h) }
func (h expiryHeap) Less(i, j int) bool { return h[i].expires < h[j].expires }

func (h expiryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *expiryHeap) Push(x any) {
	e := x.(*entry)
	e.heapIndex, *h = len(*h), append(*h, e)
}

func (h *expiryHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return e
}
