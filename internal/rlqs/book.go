package rlqs

import (
	"math"
	"slices"
	"sync"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/rlqs/division"
)

// book is one replica's record of its proxies, their buckets, and the pools that those draw on.
//
// Two things change it. A report updates one bucket, and is answered from its pools as they were last divided, so its
// work does not grow with the number of proxies. A round charges the counters that are due, divides them again, and
// sends a new assignment to each bucket whose share has moved. Time is an argument, so a simulation can run it.
type book struct {
	engine   *engine.Engine
	degraded func(reason string)
	hurry    chan struct{} // asks for a round ahead of its time

	mu       sync.Mutex
	proxies  map[*proxy]bool
	pools    map[limits.CounterID]*pool
	buckets  int
	memory   int // that the buckets are reckoned to take
	sweptAt  time.Time
	peers    map[limits.CounterID]division.Summary // of the other replicas, as last read
	peersAt  time.Time
	callers  map[limits.CounterID]float64 // the demand of this replica's ShouldRateLimit calls
	reported uint64                       // buckets in all reports so far
}

// proxy is one stream. Reports do not say which Envoy sent them, so one that connects again is a new proxy.
type proxy struct {
	buckets map[string]*bucket // by id
	outbox  map[string]*bucket // those whose assignment is yet to be sent
	mail    chan struct{}      // says that the outbox may have something
}

// bucket is one bucket of one proxy.
type bucket struct {
	proxy  *proxy
	id     string
	deaf   bool // see usage
	memory int
	match  *engine.Bucket
	claims []*claim // one for each meter

	offered              float64 // requests a second, allowed or not
	reportedAt, activeAt time.Time

	sent     assignment
	assigned bool // sent is set
	tightest int  // the meter that set it
	waiting  bool // a report is yet to be answered
}

func newBook(e *engine.Engine, degraded func(string)) *book {
	return &book{
		engine: e, degraded: degraded, hurry: make(chan struct{}, 1),
		proxies: map[*proxy]bool{}, pools: map[limits.CounterID]*pool{},
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// open returns nil if there are too many streams.
func (l *book) open() *proxy {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.proxies) >= MaxStreams {
		return nil
	}
	p := &proxy{buckets: map[string]*bucket{}, outbox: map[string]*bucket{}, mail: make(chan struct{}, 1)}
	l.proxies[p] = true
	return p
}

// close gives a proxy's shares back.
func (l *book) close(p *proxy) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range p.buckets {
		l.forget(b)
	}
	delete(l.proxies, p)
}

func (l *book) forget(b *bucket) {
	for _, c := range b.claims {
		c.bucket = nil
	}
	delete(b.proxy.buckets, b.id)
	delete(b.proxy.outbox, b.id)
	l.buckets, l.memory = l.buckets-1, l.memory-b.memory
}

// assign works out a bucket's assignment, and puts it in the outbox if it answers a report or is news. It reports
// whether it did.
func (l *book) assign(b *bucket) (posted bool) {
	if slices.ContainsFunc(b.claims, func(c *claim) bool { return c.pool != nil && c.pool.stale }) {
		signal(l.hurry)
		return false
	}
	a, tightest := combine(b.match.Meters, func(i int) assignment { return b.claims[i].assignment() })
	worthSending := 0.05
	if b.waiting {
		worthSending = 0.002
	}
	changed := !b.assigned || a.differs(b.sent, worthSending) || b.waiting && math.Abs(a.depth-b.sent.depth) > 1+a.depth/10
	if changed {
		b.sent, b.assigned = a, true
	}
	posted = !b.deaf && (changed || b.waiting && !a.lapsed) // Each lapsed one would start Envoy's fallback afresh.
	if b.tightest, b.waiting = tightest, false; posted {
		b.proxy.outbox[b.id] = b
	}
	return posted
}

// collect empties a proxy's outbox, or as much of it as makes one response.
func (l *book) collect(p *proxy) (actions []action) {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := 0
	for id, b := range p.outbox {
		if size += len(id); size > responseBytes {
			signal(p.mail)
			break
		}
		actions = append(actions, action{id: id, assignment: b.sent})
		delete(p.outbox, id)
	}
	return actions
}
