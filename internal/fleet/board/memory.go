package board

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Memory is a [Board] within one process.
type Memory struct {
	mu    sync.Mutex
	notes map[string]posted
}

type posted struct {
	body  []byte
	until time.Time
}

// NewMemory returns an empty board.
func NewMemory() *Memory { return &Memory{notes: map[string]posted{}} }

// Post implements [Board].
func (m *Memory) Post(_ context.Context, note Note) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.post(note)
}

func (m *Memory) post(note Note) error {
	now := time.Now()
	m.prune(now)
	if _, replaces := m.notes[note.Name]; !replaces && len(m.notes) >= MaxNotes {
		return ErrFull
	}
	m.notes[note.Name] = posted{note.Body, now.Add(note.TTL)}
	return nil
}

// Remove implements [Board].
func (m *Memory) Remove(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.notes, name)
	return nil
}

// Read implements [Board].
func (m *Memory) Read(context.Context) ([]Note, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	m.prune(now)
	var notes []Note
	for name, p := range m.notes {
		notes = append(notes, Note{Name: name, Body: p.body, TTL: p.until.Sub(now)})
	}
	return notes, nil
}

// Count implements [Board].
func (m *Memory) Count(ctx context.Context, left time.Duration) (int, error) {
	notes, err := m.Read(ctx)
	return len(slices.DeleteFunc(notes, func(n Note) bool { return n.TTL <= left })), err
}

// Sum implements [Board].
func (m *Memory) Sum(_ context.Context, name string, number uint64, ttl time.Duration) (others uint64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.post(Note{Name: name, Body: strconv.AppendUint(nil, number, 10), TTL: ttl}); err != nil {
		return 0, err
	}
	for other, p := range m.notes {
		if theirs, err := strconv.ParseUint(string(p.body), 10, 64); err == nil && other != name {
			others += theirs
		}
	}
	return others, nil
}

func (m *Memory) prune(now time.Time) {
	maps.DeleteFunc(m.notes, func(_ string, p posted) bool { return !now.Before(p.until) })
}
