package redisbackend

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/redisbackend/script"
	"envoy-rls/internal/store"
	"envoy-rls/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// running is a backend that runs until its test ends or stop is called.
type running struct {
	*Backend
	tb   testing.TB
	logs *observer.ObservedLogs
	seen *recorder
	stop func()
}

// launch gives the backend a timeout so long that a busy machine cannot pass for a Redis that is down.
func launch(tb testing.TB, url string, changes ...func(*Options)) *running {
	tb.Helper()
	target, err := redisconn.ParseURL(url)
	require.NoError(tb, err)
	core, logs := observer.New(zap.InfoLevel)
	r := &running{tb: tb, logs: logs, seen: new(recorder)}
	options := Options{Options: redisconn.Options{Target: target, Timeout: 2 * time.Minute, DownAfter: 2 * time.Minute, Logger: zap.New(core), Observer: r.seen}, Batches: r.seen}
	for _, change := range changes {
		change(&options)
	}
	r.Backend, err = New(options)
	require.NoError(tb, err)

	ctx, cancel := context.WithCancel(context.Background())
	var run sync.WaitGroup
	run.Go(func() { r.Run(ctx) })
	r.stop = func() {
		cancel()
		run.Wait()
	}
	tb.Cleanup(func() {
		r.stop()
		if tb.Failed() {
			tb.Logf("log: %v", logs.AllUntimed())
		}
	})
	return r
}

// connect is launch, and waits until Redis is up.
func connect(tb testing.TB, url string, changes ...func(*Options)) *running {
	tb.Helper()
	r := launch(tb, url, changes...)
	r.awaitUp()
	return r
}

func (r *running) awaitUp() {
	r.tb.Helper()
	testenv.Eventually(r.tb, "Redis to be up", func() bool { return r.State().Up })
}

func (r *running) awaitLog(snippet string) observer.LoggedEntry {
	r.tb.Helper()
	testenv.Eventually(r.tb, "a log line with "+snippet, func() bool { return r.logs.FilterMessageSnippet(snippet).Len() > 0 })
	return r.logs.FilterMessageSnippet(snippet).All()[0]
}

// check is an operation and, once it is decided, its result.
type check struct {
	store.Op
	store.Result
	others store.Tally
}

// decide sends the checks as one request, split if the topology asks for that, and returns the first.
func (r *running) decide(checks ...*check) *check { return r.decideWithin(0, checks...) }

func (r *running) decideWithin(wait time.Duration, checks ...*check) *check {
	request, results := store.Request{Now: time.Now(), Others: checks[0].others}, make([]store.Result, len(checks))
	if wait > 0 {
		request.Deadline = request.Now.Add(wait)
	}
	for _, c := range checks {
		request.Ops = append(request.Ops, c.Op)
	}
	if r.Do(request, results); errors.Is(results[0].Err, store.ErrSplit) {
		request.Split = true
		r.Do(request, results)
	}
	for i, c := range checks {
		c.Result = results[i]
	}
	return checks[0]
}

// post queues a request, and does not wait for it.
func (r *running) post(c *check) {
	r.route(newJob(&store.Request{Ops: []store.Op{c.Op}}, nil, deadline{start: time.Now(), wait: time.Hour}))
}

func (c *check) undo() *check {
	return &check{Op: c.Undoing(&c.Result), others: store.Tally{Refused: true}}
}

func (r *running) used(name string) int {
	r.tb.Helper()
	c := take(name, 0, 1000)
	c.Kind = store.Peek
	require.NoError(r.tb, r.decide(c).Err)
	return int(c.Capacity - c.Left)
}

// nameOn returns the name of a counter that the shard at addr owns.
func (r *running) nameOn(addr string) string {
	for name := "a"; ; name += "a" {
		if r.Layout().Owner(key(name)).Addr() == addr {
			return name
		}
	}
}

func counter(name string) limits.CounterID { return limits.CounterID{}.Derive(name) }

func key(name string) string { return script.Key("", counter(name)) }

// take asks for part of a bucket that refills too slowly for a test to see.
func take(name string, cost, capacity float64) *check {
	return &check{Op: store.Op{Counter: counter(name), Action: store.Action{Kind: store.Take, Terms: algo.Terms{
		Algorithm: algo.TokenBucket, Amount: 1, Period: store.Micros(24 * time.Hour),
		Capacity: capacity, Cost: cost, Need: max(cost, 1),
	}}}}
}

type recorder struct {
	mu                       sync.Mutex
	batches, checks, largest atomic.Int64
	up, down                 atomic.Int64
	evicts                   atomic.Bool
	errors                   sync.Map // of kinds
}

func (r *recorder) RoundTrip(checks int, _ time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.largest.Store(max(r.largest.Load(), int64(checks)))
	r.batches.Add(1)
	r.checks.Add(int64(checks)) // Last, since tests wait for it.
}

func (r *recorder) Shards(up, down int) {
	r.up.Store(int64(up))
	r.down.Store(int64(down))
}

func (r *recorder) Error(kind string)         { r.errors.Store(kind, true) }
func (r *recorder) Eviction(possible, _ bool) { r.evicts.Store(possible) }

func (r *recorder) saw(kind string) bool {
	_, seen := r.errors.Load(kind)
	return seen
}
