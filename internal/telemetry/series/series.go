// Package series keeps counters for the parts of a rule set, such as its limits or its domains. A call finds its
// counters by position, without a lock or a hash; a reload finds them by name, so that they keep their values.
//
// It knows nothing of what is counted or how it is exported.
package series

import (
	"sync"
	"sync/atomic"

	"envoy-rls/internal/limits"
)

// Options describe a [Table].
type Options[K comparable] struct {
	Rules     func() *limits.RuleSet          // in force
	Size      func(*limits.RuleSet) int       // how many positions there are
	Positions func(*limits.RuleSet) map[K]int // a position for each key; positions with one key share a value
	Max       int                             // of keys that get a value of their own
	Overflow  K                               // the key of the value that all others share
}

// Table holds a V for each key of the rules in force. While the rules have at most Max keys all have one from the
// start, so that their first use shows as a rise. Past that the first Max to be used get one.
//
// It knows rules only by their serial, since the next load may need the memory of those that are no longer in force.
type Table[K comparable, V any] struct {
	options Options[K]
	index   atomic.Pointer[index[V]]

	mu       sync.Mutex
	entries  map[K]*Entry[K, V]
	overflow *V     // nil until needed
	synced   uint64 // the rules that the entries' positions refer to; written under both locks

	syncing sync.Mutex
}

// Entry is a value and its place in the rules.
type Entry[K comparable, V any] struct {
	Key      K
	Position int // -1 if it has none: the overflow, or what a call under older rules added
	Value    *V
}

type index[V any] struct {
	rules  uint64
	values []atomic.Pointer[V]
}

// New returns an empty table.
func New[K comparable, V any](options Options[K]) *Table[K, V] {
	t := &Table[K, V]{options: options, entries: map[K]*Entry[K, V]{}}
	t.index.Store(new(index[V]))
	return t
}

// At returns the value at a position of rules, which a reload may since have replaced. It calls key only the first time.
func (t *Table[K, V]) At(rules *limits.RuleSet, position int, key func() K) *V {
	if x := t.index.Load(); x.rules == rules.Serial {
		if value := x.values[position].Load(); value != nil {
			return value
		}
	}
	return t.add(rules, position, key())
}

func (t *Table[K, V]) add(rules *limits.RuleSet, position int, key K) *V {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.index.Load().rules != rules.Serial && rules == t.options.Rules() {
		t.index.Store(&index[V]{rules: rules.Serial, values: make([]atomic.Pointer[V], t.options.Size(rules))})
	}
	place := -1
	if rules.Serial == t.synced {
		place = position
	}
	value := t.valueOf(key, place)
	if x := t.index.Load(); x.rules == rules.Serial {
		x.values[position].Store(value)
	}
	return value
}

func (t *Table[K, V]) valueOf(key K, position int) *V {
	entry := t.entries[key]
	if entry == nil && len(t.entries) < t.options.Max {
		entry = &Entry[K, V]{Key: key, Position: position, Value: new(V)}
		t.entries[key] = entry
	}
	if entry != nil {
		return entry.Value
	}
	if t.overflow == nil {
		t.overflow = new(V)
	}
	return t.overflow
}

// Entries returns the rules in force and their entries, in no order. After a reload it first drops the keys that are
// gone, which takes a pass over the rules but holds up no call.
func (t *Table[K, V]) Entries() (*limits.RuleSet, []Entry[K, V]) {
	t.syncing.Lock()
	defer t.syncing.Unlock()
	rules := t.options.Rules()
	var positions map[K]int
	if rules.Serial != t.synced {
		positions = t.options.Positions(rules)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if rules.Serial != t.synced {
		t.adopt(positions)
		t.synced = rules.Serial
	}
	entries := make([]Entry[K, V], 0, len(t.entries)+1)
	for _, entry := range t.entries {
		entries = append(entries, *entry)
	}
	if t.overflow != nil {
		entries = append(entries, Entry[K, V]{Key: t.options.Overflow, Position: -1, Value: t.overflow})
	}
	return rules, entries
}

func (t *Table[K, V]) adopt(positions map[K]int) {
	for key, entry := range t.entries {
		var kept bool
		if entry.Position, kept = positions[key]; !kept {
			delete(t.entries, key)
		}
	}
	if len(positions) <= t.options.Max {
		for key, position := range positions {
			t.valueOf(key, position)
		}
	}
	t.index.Store(new(index[V])) // It may point to the overflow where there is now room.
}
