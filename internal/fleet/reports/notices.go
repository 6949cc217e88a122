package reports

import (
	"maps"
	"slices"
	"sync"
	"time"

	"envoy-rls/internal/feed"
)

const (
	noticeLife = time.Minute
	maxNotices = 20 // that a replica keeps
)

// notices has the time at which each was last given.
type notices struct {
	mu   sync.Mutex
	last map[feed.Notice]time.Time
}

// Noticed keeps a notice in view for a minute.
func (f *Fleet) Noticed(notice feed.Notice) {
	n := &f.recorder.notices
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.last == nil {
		n.last = map[feed.Notice]time.Time{}
	}
	if _, known := n.last[notice]; known || len(n.last) < maxNotices {
		n.last[notice] = time.Now()
	}
}

func (n *notices) recent() []feed.Notice {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.last, func(_ feed.Notice, at time.Time) bool { return time.Since(at) > noticeLife })
	return slices.Collect(maps.Keys(n.last))
}
