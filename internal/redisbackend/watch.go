package redisbackend

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"envoy-rls/internal/fleet/gaps"
	"envoy-rls/internal/redisbackend/redisconn"
)

const (
	// markLife is how long a mark outlasts its last writing. After a longer outage there is no telling, so it counts as a loss.
	markLife = 24 * time.Hour
	// A proxy does not say which server has a key. This many keys miss one of four servers once in 10,000 times.
	proxyMarks = 32
	// maxMarkNames bounds the search for a key on each shard, which fails where the prefix holds all keys to one.
	maxMarkNames = 2048
)

// Watch returns what notices that this Redis has lost data. It writes the time to a key of its own on each shard, a *mark*. A
// mark that has gone, or holds an earlier time than was written, shows a loss.
func (b *Backend) Watch() gaps.Watch {
	return &watch{backend: b, name: "mark:" + rand.Text()[:12] + ":", written: map[string]int64{}}
}

type watch struct {
	backend *Backend
	name    string

	mu      sync.Mutex // held across trips to Redis, so that the marks only rise
	layout  *redisconn.Layout
	keys    []string
	turn    int              // behind a proxy, where the marks take turns
	written map[string]int64 // milliseconds, by key: what Redis is known to have had
}

func (w *watch) Lost(ctx context.Context, thorough bool) (after time.Time, lost bool) {
	select {
	case <-w.backend.Discovered():
	case <-ctx.Done():
		return after, false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if l := w.backend.Layout(); l != w.layout {
		w.layout, w.keys, thorough = l, w.keysFor(l), true
	}
	if thorough || w.layout.Topology() != redisconn.Proxy {
		return w.check(ctx, w.keys)
	}
	w.turn = (w.turn + 1) % len(w.keys)
	after, lost = w.check(ctx, w.keys[w.turn:w.turn+1])
	if lost { // The other marks would each tell of it again.
		if earlier, more := w.check(ctx, w.keys); more && earlier.Before(after) {
			after = earlier
		}
	}
	return after, lost
}

func (w *watch) check(ctx context.Context, keys []string) (after time.Time, lost bool) {
	found, left := make([]int64, len(keys)), make([]int64, len(keys))
	var trips sync.WaitGroup
	for i, key := range keys {
		trips.Go(func() { found[i], left[i] = w.mark(ctx, key, w.written[key]) })
	}
	trips.Wait()
	for i, key := range keys {
		if kept := time.UnixMilli(found[i]); found[i] < w.written[key] && (!lost || kept.Before(after)) {
			after, lost = kept, true
		}
		w.written[key] = left[i]
	}
	return after, lost
}

// mark writes a mark anew. It returns what that held before and holds now, which without an answer is taken to be the last written.
func (w *watch) mark(ctx context.Context, key string, last int64) (before, after int64) {
	after = max(time.Now().UnixMilli(), last+1)
	// The plain command is also how an idle replica learns that Redis is full. But twemproxy takes that for a failure of the server.
	var err error
	proxied := w.layout.Topology() == redisconn.Proxy
	if !proxied {
		before, err = w.backend.Command(ctx, key, "set", key, after, "px", markLife.Milliseconds(), "get").Int64()
	}
	if proxied || redisconn.IsFull(err) {
		before, err = w.backend.Eval(ctx, markWhenFull, key, after, markLife.Milliseconds()).Int64()
	}
	if err != nil && !errors.Is(err, redis.Nil) {
		return last, last
	}
	return before, after
}

// Redis allows a deletion when it is out of memory, and then lets the rest of the script write too.
const markWhenFull = `
local before = redis.call('get', KEYS[1])
redis.call('del', KEYS[1])
redis.call('set', KEYS[1], ARGV[1], 'px', ARGV[2])
return before`

// keysFor keeps the marks that there are, since they move with their slots, and adds one for each shard that has none.
func (w *watch) keysFor(l *redisconn.Layout) []string {
	keys := slices.Clone(w.keys)
	marked := map[*redisconn.Shard]bool{nil: true} // Slots that no shard owns need none.
	for _, key := range keys {
		marked[l.Owner(key)] = true
	}
	for n := range maxMarkNames {
		key := w.backend.Key(w.name + strconv.Itoa(n))
		wanted := !marked[l.Owner(key)] || l.Topology() == redisconn.Proxy && n < proxyMarks
		if wanted && !slices.Contains(keys, key) {
			keys = append(keys, key)
			marked[l.Owner(key)] = true
		}
	}
	return keys
}
