package rlqs

import (
	"cmp"
	"crypto/rand"
	"math"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/trouble"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/rlqs/division"
)

// book is one replica's record of its proxies, their buckets, and the pools that those draw on.
//
// Two things change it. A report updates one bucket, and is answered from its pools as they were last divided, so its
// work does not grow with the number of proxies. A round charges the counters that are due, divides them again, and
// sends a new assignment to each bucket whose share has moved. Time is an argument, so a simulation can run it.
type book struct {
	id       string // under which this replica posts
	engine   *engine.Engine
	boards   func(name string) board.Board
	holding  *trouble.Log
	degraded func(reason string)
	hurry    chan struct{} // asks for a round ahead of its time

	mu       sync.Mutex
	proxies  map[*proxy]bool
	ended    map[*proxy]bool // whose streams have, and whose buckets are still kept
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
	buckets  map[string]*bucket // by id
	outbox   map[string]*bucket // those whose assignment is yet to be sent
	mail     chan struct{}      // says that the outbox may have something
	ended    bool
	interval time.Duration // of the bucket that last had one
	timed    bool          // a report has covered a whole interval
}

// bucket is one bucket of one proxy.
type bucket struct {
	proxy  *proxy
	id     string
	deaf   bool // see usage
	moved  bool // here from another stream
	memory int
	match  *engine.Bucket
	claims []*claim // one for each meter

	offered              float64 // requests a second, allowed or not
	refused              bool    // some, in the last report
	reportedAt, activeAt time.Time
	interval             time.Duration // between its reports, and no less than Envoy's; 0 until one has covered some time
	part                 part
	loan                 *loan // nil for most

	sent     assignment
	assigned bool // sent is set
	tightest int  // the meter that set it
	spent    bool // a limit denies all, on every proxy
	waiting  bool // a report is yet to be answered
	refill   bool // see [action]; it goes with what is in the outbox
}

func (b *bucket) reportsEvery() time.Duration { return max(b.interval, division.Interval) }

// life is how long its assignments last.
func (b *bucket) life() time.Duration { return max(timeToLive, 3*b.interval) }

// movesAt is when to stop counting the demand of a bucket whose stream has ended. Envoy keeps its share, and takes its next
// report to another replica. Word must have got round by then, or that one would count it twice and refuse too much.
func (b *bucket) movesAt() time.Time { return b.reportedAt.Add(b.reportsEvery() - roundEvery*3/2) }

// dueWithin is the most time that may pass between its reports. On a new stream, nothing says yet how seldom they come.
func (b *bucket) dueWithin() time.Duration {
	if !b.proxy.timed {
		return max(b.interval, timeToLive) + roundEvery
	}
	return cmp.Or(b.interval, b.proxy.interval) + roundEvery
}

// lapsesAt is when to forget the bucket, unless a report comes. If its stream has ended, what it made of its part has by
// then been reported elsewhere, and charged.
func (b *bucket) lapsesAt() time.Time {
	if b.proxy.ended {
		return b.reportedAt.Add(b.dueWithin())
	}
	return b.reportedAt.Add(max(b.dueWithin(), silence(b.reportsEvery())))
}

func newBook(e *engine.Engine, boards func(string) board.Board, degraded func(string), log *zap.Logger) *book {
	return &book{
		id: rand.Text(), engine: e, boards: boards, degraded: degraded, hurry: make(chan struct{}, 1),
		proxies: map[*proxy]bool{}, ended: map[*proxy]bool{}, pools: map[limits.CounterID]*pool{},
		holding: trouble.NewLog(log,
			"Cannot post what this replica's proxies hold of a small quota, so it hands out only its share of what is left",
			"What proxies hold is posted again"),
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

// close ends a proxy's stream. Its buckets stay until it would have reported again.
func (l *book) close(p *proxy) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.proxies, p)
	if len(p.buckets) > 0 {
		p.ended, l.ended[p] = true, true
	}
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
	if b.part.awaited && slices.ContainsFunc(b.claims, (*claim).inParts) {
		return false
	}
	// The share that it brings from another replica is nearer the truth than all of the limit.
	if b.moved && !b.assigned && slices.ContainsFunc(b.claims, func(c *claim) bool { return c.pool != nil && c.pool.unheard }) {
		return false
	}
	a, tightest := b.assignment()
	worthSending := 0.05
	if b.waiting {
		worthSending = 0.002
	}
	refill := b.part.refill && (a.part || a.isTokenBucket() && b.ownsBalances())
	changed := !b.assigned || refill || a.differs(b.sent, worthSending) || b.waiting && math.Abs(a.depth-b.sent.depth) > 1+a.depth/10
	if changed {
		b.sent, b.assigned = a, true
	}
	posted = !b.deaf && (changed || b.waiting && !a.lapsed) // Each lapsed one would start Envoy's fallback afresh.
	b.tightest, b.waiting, b.part.refill = tightest, false, false
	if posted {
		b.proxy.outbox[b.id], b.refill = b, b.refill || refill
	}
	return posted
}

// ownsBalances reports whether the bucket may have all that its counters have left: it has each of them alone, none is paced,
// and it was refused nothing. Its token bucket is then filled at a report, or what that brings would be taken from it twice.
func (b *bucket) ownsBalances() bool {
	return !b.refused && !slices.ContainsFunc(b.claims, func(c *claim) bool { return c.pool == nil || !c.pool.alone() || c.pool.terms.Paced() })
}

// assignment returns what all of the bucket's limits allow, and the meter that allows the least.
func (b *bucket) assignment() (a assignment, tightest int) {
	a, tightest = combine(b.match.Meters, func(i int) assignment { return b.claims[i].assignment() })
	if b.loan.lasts(a) {
		b.spent = false
		return b.loan.assignment, b.loan.claim.meter
	}
	b.spent = a == denyAll
	if b.spent || !slices.ContainsFunc(b.claims, (*claim).inParts) {
		return a, tightest
	}
	if less := a.within(b.part.size, b.reportsEvery()); less != a {
		return less, b.part.meter
	}
	return a, tightest
}

// collect empties a proxy's outbox, or as much of it as makes one response.
func (l *book) collect(p *proxy) (actions []action) {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := 0
	actions = make([]action, 0, len(p.outbox))
	for id, b := range p.outbox {
		size += len(id)
		if size > responseBytes {
			signal(p.mail)
			break
		}
		actions = append(actions, action{id: id, assignment: b.sent, life: b.life(), refill: b.refill && b.sent.isTokenBucket()})
		b.refill = false
		delete(p.outbox, id)
	}
	return actions
}
