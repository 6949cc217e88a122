package faults

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"envoy-rls/internal/loadgen"
	"envoy-rls/internal/testenv"
)

func oneKey(key, value string) loadgen.Request {
	return loadgen.Request{Domain: domain, Descriptors: []loadgen.Descriptor{{{Key: key, Value: value}}}}
}

type tally map[outcome]int

// repeat makes calls number 0 to count-1, many at a time.
func repeat(count int, call func(n int) outcome) tally {
	var (
		next    atomic.Int64
		callers sync.WaitGroup
		seen    = traffic{seen: tally{}}
	)
	for range 64 {
		callers.Go(func() {
			for n := int(next.Add(1)) - 1; n < count; n = int(next.Add(1)) - 1 {
				seen.record(call(n))
			}
		})
	}
	callers.Wait()
	return seen.seen
}

// traffic is calls that go on in the background.
type traffic struct {
	t    *testing.T
	stop func() tally // waits for the calls in flight

	mu    sync.Mutex
	seen  tally
	calls int
}

func startTraffic(t *testing.T, call func() outcome) *traffic {
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	tr := &traffic{t: t, seen: tally{}}
	for range 4 {
		callers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				tr.record(call())
			}
		})
	}
	tr.stop = func() tally {
		cancel()
		callers.Wait()
		return maps.Clone(tr.seen)
	}
	t.Cleanup(func() { tr.stop() })
	return tr
}

func (tr *traffic) record(o outcome) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.seen[o]++
	tr.calls++
}

func (tr *traffic) count() int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.calls
}

// flow returns after some more calls have ended, so that whatever has just been done meets traffic.
func (tr *traffic) flow() {
	tr.t.Helper()
	enough := tr.count() + 40
	testenv.Eventually(tr.t, "more calls", func() bool { return tr.count() >= enough })
}
