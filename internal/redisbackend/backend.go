package redisbackend

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/redisbackend/script"
	"envoy-rls/internal/store"
)

// Options configure a [Backend].
type Options struct {
	redisconn.Options

	// Batches, if set, hears of the batches.
	Batches Observer
	// OneSlot keeps each script on a Cluster to one key, even where a node would take a whole batch in one.
	OneSlot bool
	// VirtualTime has counters go by each request's time and not by Redis's clock. It lets tests run the backend on a
	// virtual clock, and is not for replicas, whose clocks differ.
	VirtualTime bool
}

// Observer is told of a [Backend]'s batches. Its methods are called concurrently and must not block.
type Observer interface {
	// RoundTrip reports a batch that Redis answered.
	RoundTrip(ops int, took time.Duration)
	// Error reports a request that was turned away, or a reply that made no sense. kind is one of [ErrorKinds].
	Error(kind string)
}

// The kinds of error that are the backend's own.
const (
	queueFull  = "queue_full"
	otherError = "other"
)

// ErrorKinds lists the errors that the backend and its connections report.
var ErrorKinds = append(slices.Clone(redisconn.ErrorKinds), queueFull)

type noObserver struct{}

func (noObserver) RoundTrip(int, time.Duration) {}
func (noObserver) Error(string)                 {}

// Backend is a [store.Store] on Redis. It makes many calls cheap by sending those that wait at the same moment in one
// script, with no timer: a lone call leaves at once, and batches grow with the load.
//
// A charge is sent at most once, since Redis may have run one whose reply was lost. A request waits until its deadline
// and no longer, and is not sent if its reply could not come by then, unless its call has been refused. One
// that was sent fails with a [store.UnansweredError]. A Backend is safe for concurrent use, and answers only while [Backend.Run] runs.
type Backend struct {
	*redisconn.Deployment

	prefix      string
	timeout     time.Duration
	oneSlot     bool
	virtualTime bool
	log         *zap.Logger
	observer    Observer

	clock     clock
	alarm     alarm
	wholeLogs atomic.Bool // see script.WholeLogs
	trips     atomic.Uint64
	queues    sync.Map // from *redisconn.Shard to *queue
	tasks     sync.WaitGroup
}

// New returns a backend. It connects to nothing.
func New(options Options) (b *Backend, err error) {
	b = &Backend{oneSlot: options.OneSlot, virtualTime: options.VirtualTime, observer: cmp.Or[Observer](options.Batches, noObserver{})}
	b.clock.needed = make(chan struct{}, 1)
	user := redisconn.User{Probe: script.Probe, ErrDown: store.ErrDown, ErrLate: store.ErrLate, ShardAdded: b.startQueue}
	if b.Deployment, err = redisconn.New(options.Options, user); err != nil {
		return nil, err
	}
	b.prefix, b.timeout, b.log = options.Prefix, b.Options().Timeout, b.Logger()
	return b, nil
}

// Run connects, and keeps connecting, until ctx ends. It then returns within about a second, whatever Redis does. It
// may be called once.
func (b *Backend) Run(ctx context.Context) {
	b.tasks.Go(func() { b.keepClock(ctx) })
	b.Deployment.Run(ctx)
	b.tasks.Wait()
}

// Do implements [store.Store].
func (b *Backend) Do(r store.Request, results []store.Result) {
	due := b.deadlineOf(&r)
	b.awaitLayout(due)
	if !r.Split {
		j := newJob(&r, nil, due)
		b.route(j)
		j.await(&b.alarm, results)
		return
	}
	var sent []*job
	for _, positions := range store.ByCounter(r.Ops) {
		j := newJob(&r, positions, due)
		b.route(j)
		sent = append(sent, j)
	}
	for _, j := range sent {
		j.await(&b.alarm, results)
	}
}

// deadline is when a request stops waiting.
type deadline struct {
	start time.Time
	wait  time.Duration
}

func (d deadline) left(now time.Time) time.Duration { return d.wait - now.Sub(d.start) }

func (d deadline) end() time.Time { return d.start.Add(d.wait) }

func (b *Backend) deadlineOf(r *store.Request) deadline {
	now := time.Now()
	if left := r.Deadline.Sub(now); !r.Deadline.IsZero() && left < b.timeout && !b.virtualTime {
		return deadline{start: now, wait: left}
	}
	return deadline{start: now, wait: b.timeout}
}

// awaitLayout holds the requests that come while the service is making its first contact with Redis.
func (b *Backend) awaitLayout(due deadline) {
	if b.Layout() != nil {
		return
	}
	select {
	case <-b.Discovered():
	case <-time.After(due.left(time.Now())):
	}
}

// route puts a job in the queue of the shard that owns its counters, or finishes it.
func (b *Backend) route(j *job) {
	for {
		l := b.Layout()
		if l == nil {
			j.finish(store.ErrLate)
			return
		}
		if l.Topology().Sharded() && !oneCounter(j.ops) {
			j.finish(store.ErrSplit)
			return
		}
		shard := b.owner(l, j.ops[0].Counter)
		if shard == nil {
			j.finish(store.ErrDown)
			return
		}
		if q, ok := b.queues.Load(shard); ok && q.(*queue).add(j) {
			return
		}
		// The shard is retired, so a newer layout is in place.
	}
}

func (b *Backend) owner(l *redisconn.Layout, counter limits.CounterID) *redisconn.Shard {
	if shard := l.Sole(); shard != nil {
		return shard
	}
	return l.Owner(script.Key(b.prefix, counter))
}

func oneCounter(ops []store.Op) bool {
	for i := range ops {
		if ops[i].Counter != ops[0].Counter {
			return false
		}
	}
	return true
}
