package reports

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"envoy-rls/internal/fleet/board"
)

const (
	watchLife  = 10 * time.Second // several of the page's refreshes
	maxWatched = 100              // limits on one replica: four pages of rules
)

// watched is the limits that operators are looking at on this replica.
type watched struct {
	mu    sync.Mutex
	until map[LimitKey]time.Time
}

// Watch asks all replicas to put these limits first in their reports for a while, so that in a few seconds they are
// [View.Exact] however many others are busy. It does nothing while all reports are whole.
func (f *Fleet) Watch(view *View, keys []LimitKey) {
	if view.cutReports > 0 {
		f.watched.add(keys, time.Now())
	}
}

func (w *watched) add(keys []LimitKey, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.until == nil {
		w.until = map[LimitKey]time.Time{}
	}
	for _, key := range keys {
		w.until[key] = now.Add(watchLife)
	}
	w.prune(now)
}

func (w *watched) keys(now time.Time) []LimitKey {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.prune(now)
}

// prune keeps the latest maxWatched that have not lapsed, and returns them, latest first.
func (w *watched) prune(now time.Time) []LimitKey {
	maps.DeleteFunc(w.until, func(_ LimitKey, until time.Time) bool { return until.Before(now) })
	keys := slices.SortedFunc(maps.Keys(w.until), func(a, b LimitKey) int { return w.until[b].Compare(w.until[a]) })
	kept := min(len(keys), maxWatched)
	for _, key := range keys[kept:] {
		delete(w.until, key)
	}
	return keys[:kept]
}

// postWatched tells the others what is watched here. If it fails, those limits go on showing as partial.
func (f *Fleet) postWatched(ctx context.Context) {
	keys := f.watched.keys(time.Now())
	if len(keys) == 0 {
		return
	}
	body, _ := json.Marshal(keys) // Strings always encode.
	_ = f.options.WatchBoard.Post(ctx, board.Note{Name: f.id, Body: body, TTL: watchLife})
}

// readWatched returns what is watched on any replica, as far as that can be read.
func (f *Fleet) readWatched(ctx context.Context) (all []LimitKey) {
	notes, _ := f.options.WatchBoard.Read(ctx) // The posting of the report that follows logs any trouble.
	for _, note := range notes {
		var keys []LimitKey
		if json.Unmarshal(note.Body, &keys) == nil {
			all = append(all, keys...)
		}
	}
	return all
}
