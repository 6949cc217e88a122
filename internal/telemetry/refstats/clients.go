package refstats

import (
	"maps"
	"sync"
)

// clientTable holds the counters of names that clients make up.
type clientTable struct {
	max int

	mu      sync.RWMutex
	entries map[string]*clientEntry
}

type clientEntry struct {
	hits
	lastTotal uint64 // as of the last forgetIdle
}

// get returns the counters of a name, or nil if the table has no room for them.
func (t *clientTable) get(name []byte) *hits { return t.find(name, true) }

// overflow is get for the few names that stand in for the others, and that there is always room for.
func (t *clientTable) overflow(name []byte) *hits { return t.find(name, false) }

func (t *clientTable) find(name []byte, capped bool) *hits {
	t.mu.RLock()
	entry, full := t.entries[string(name)], capped && len(t.entries) >= t.max
	t.mu.RUnlock()
	if entry == nil && !full {
		entry = t.add(string(name), capped)
	}
	if entry == nil {
		return nil
	}
	return &entry.hits
}

func (t *clientTable) add(name string, capped bool) *clientEntry {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries[name] == nil && (!capped || len(t.entries) < t.max) {
		t.entries[name] = new(clientEntry)
	}
	return t.entries[name]
}

func (t *clientTable) snapshot() map[string]*clientEntry {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return maps.Clone(t.entries)
}

func (t *clientTable) forgetIdle() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, entry := range t.entries {
		if total := entry.total.Load(); total == entry.lastTotal {
			delete(t.entries, name)
		} else {
			entry.lastTotal = total
		}
	}
}
