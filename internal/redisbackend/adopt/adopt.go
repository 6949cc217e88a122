// Package adopt carries over the usage that envoyproxy/ratelimit, "the reference", has counted in the same Redis, so
// that moving in the middle of a month gives no one a fresh quota. It never writes the reference's keys, and knows
// nothing of topologies or of how a counter is stored.
//
// Before a call is decided, the reference's count for each of its limits of a day or longer is read. What no replica
// has claimed of it yet is claimed, and then charged. On a Cluster those two steps touch different nodes and cannot be
// one. Claiming comes first, so a failure between them loses that usage and never charges it twice.
//
// A window that began after the reference had gone is not read, so once the longest has passed adopting costs nothing.
package adopt

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
	"envoy-rls/internal/telemetry/sparse"
)

const (
	// lookEvery is the least time for which a count that has been read is trusted. During a rolling swap it goes on rising. One
	// that stands still is trusted for longer: a quarter of the time for which it has.
	lookEvery = 5 * time.Second
	// remembered is how many counts a replica keeps in mind. One that it has forgotten is only read again sooner.
	remembered = 50_000
	// maxRunning bounds the looks in progress. Beyond it, a look is left to the counter's next call.
	maxRunning = 1024
	// maxKey is the longest of the reference's keys that is read. Those hold clients' values, and twemproxy hangs up on
	// one that overflows its buffer, which would pass for an outage.
	maxKey = 4 << 10
)

// Redis is the backend that holds both the reference's counts and ours. See [redisbackend.Backend].
type Redis interface {
	store.Store
	Key(name string) string
	Command(ctx context.Context, key string, args ...any) *redis.Cmd
	Eval(ctx context.Context, source, key string, args ...any) *redis.Cmd
}

// Options configure an [Adopter]. All are required.
type Options struct {
	Redis   Redis
	Prefix  string        // the reference's CACHE_KEY_PREFIX
	Timeout time.Duration // the longest that a call waits for Redis
	Logger  *zap.Logger
}

// Adopter is the [engine.Adopter] for the reference's counts. It is safe for concurrent use.
type Adopter struct {
	options Options
	log     sparse.Log

	lastSeen atomic.Int64 // when the reference last counted, in milliseconds; 0 while that is not known

	mu      sync.Mutex
	looks   *simplelru.LRU[limits.CounterID, *look] // the latest, by mark
	running int
}

// New returns an adopter.
func New(options Options) *Adopter {
	looks, _ := simplelru.NewLRU[limits.CounterID, *look](remembered, nil) // Only a size below 1 fails.
	return &Adopter{options: options, log: sparse.New(options.Logger), looks: looks}
}

// Adopt implements [engine.Adopter].
func (b *Adopter) Adopt(call *limits.Call, plan engine.Plan, now time.Time) {
	var pending []*look
	for i := range plan {
		p := &plan[i]
		// An algorithm without debt cannot be charged for what has already passed.
		if p.Limit.Private() || p.Offline || p.Limit.Listed() || !p.Limit.Unit.OnCalendar() || p.Algorithm.Traits().NoDebt {
			continue
		}
		if !b.mayHaveCounted(now.Add(-p.Limit.Unit.Length() - 24*time.Hour)) { // A calendar's month may be a day longer.
			continue
		}
		for _, w := range windowsOf(p.Limit.Unit, now) {
			if !b.mayHaveCounted(w.start) {
				continue
			}
			key := b.options.Prefix + keyOf(call.Domain, call.Descriptors[p.Descriptor].Entries, p.Limit.Rule, w)
			if len(key) > maxKey {
				continue
			}
			if l := b.lookAt(key, w, p, now); l != nil {
				pending = append(pending, l)
			}
		}
	}
	if len(pending) > 0 {
		b.await(pending, call)
	}
}

// lookAt returns the look at key that is in progress, starting one if it is due. It returns nil if there is none to
// wait for.
func (b *Adopter) lookAt(key string, w window, c *engine.Planned, now time.Time) *look {
	mark := c.Counter.Derive("adopted from " + key)
	b.mu.Lock()
	defer b.mu.Unlock()

	last, known := b.looks.Get(mark)
	switch {
	case known && !last.finished():
		return last
	case known && last.err == nil && now.Sub(last.started) < max(lookEvery, last.started.Sub(last.rose)/4), b.running == maxRunning:
		return nil
	}
	l := &look{started: now, rose: now, done: make(chan struct{})}
	if known {
		l.adopted, l.rose = last.adopted, last.rose
	}
	b.looks.Add(mark, l)
	b.running++
	go b.run(l, source{key: key, mark: mark, end: w.end, weight: c.Limit.Cost}, c.Op)
	return l
}

// await leaves the call at least half of its time. A look that takes longer goes on without it.
func (b *Adopter) await(pending []*look, call *limits.Call) {
	wait := b.options.Timeout
	if call.Timeout > 0 {
		wait = min(wait, call.MaxWait())
	}
	late := time.After(wait / 2)
	for _, l := range pending {
		select {
		case <-l.done:
		case <-late:
			return
		}
	}
}
