// Package ledger keeps the usage that the store has not heard of yet, and delivers it exactly once.
//
// What a replica charges by itself is added up for each counter, in parcels. A parcel is usage from one stretch of time, and
// has a running total, so it can be sent again whenever its fate is in doubt. Settles and undos cannot be added up, and must
// not run twice. They are kept one by one, and only while they are known not to have run.
//
// It knows no rule or failure mode. Its instants are by the store's clock.
package ledger

import (
	"math/bits"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// parcelsPerCounter bounds the parcels of all counters together, as a multiple of the size.
const parcelsPerCounter = 4

// Options configure a [Ledger].
type Options struct {
	Store store.Store
	Size  int // how many counters it may have usage for

	// Heard sees each result that the store gives, once the ledger has taken account of it.
	Heard func(*store.Op, *store.Result)
	// StoreTime turns a time of this host's into an instant.
	StoreTime func(time.Time) float64
	// Dropped hears of each loss, and must not block.
	Dropped func(Loss)
}

// Loss is usage that the ledger had no room or no time for.
type Loss struct {
	From, To time.Time
	Settle   bool // the end of a reservation is lost, so its estimate stands. Otherwise it is a counter's usage
}

func (l Loss) between(from, to float64) Loss {
	l.From, l.To = time.UnixMicro(int64(from)), time.UnixMicro(int64(to))
	return l
}

// Ledger is safe for concurrent use.
type Ledger struct {
	options Options
	origin  float64
	filled  chan struct{} // signals that there is something to deliver

	counters atomic.Int64 // so that a call takes no lock while there are none

	mu      sync.Mutex
	classes [64]map[limits.CounterID]*account // by the length of the period
	parcels int
	last    float64 // the number of the latest parcel
	kept    []store.Op
}

// New returns an empty ledger, whose origin no other has.
func New(options Options) *Ledger {
	return &Ledger{options: options, origin: float64(1 + rand.Int64N(1<<53-1)), filled: make(chan struct{}, 1)}
}

// classOf gives a higher class to a period that is at least twice as long.
func classOf(op *store.Op) int { return bits.Len64(uint64(op.Period)) }

// Add records an operation's cost as spent at an instant or, if it is a Refund, as given back.
func (l *Ledger) Add(op *store.Op, at float64) {
	if op.Cost == 0 || op.Algorithm.Traits().Places {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	class := classOf(op)
	a := l.classes[class][op.Counter]
	if a == nil || !a.takes(at) {
		if !l.makeRoom(class, a == nil, at) {
			l.lose(Loss{}, at, at)
			return
		}
		a = l.open(class, op.Counter)
		l.parcels -= a.prune(at)
		l.parcels++
		l.last++
		a.begin(op, l.last, at)
	}
	a.add(op, at)
	l.signal()
}

func (l *Ledger) open(class int, counter limits.CounterID) *account {
	if l.classes[class] == nil {
		l.classes[class] = map[limits.CounterID]*account{}
	}
	if l.classes[class][counter] == nil {
		l.classes[class][counter] = new(account)
		l.counters.Add(1)
	}
	return l.classes[class][counter]
}

// makeRoom drops the counters of shorter periods until there is room for a parcel, and reports whether there is.
func (l *Ledger) makeRoom(class int, newCounter bool, now float64) bool {
	full := func() bool {
		return newCounter && int(l.counters.Load()) >= l.options.Size || l.parcels >= l.options.Size*parcelsPerCounter
	}
	for shorter := 0; shorter < class && full(); shorter++ {
		if l.classes[shorter] == nil { // Most are, and even a nil map is slow to range over.
			continue
		}
		for counter, a := range l.classes[shorter] {
			l.drop(shorter, counter, a, now)
			if !full() {
				break
			}
		}
	}
	return !full()
}

func (l *Ledger) drop(class int, counter limits.CounterID, a *account, now float64) {
	l.parcels -= a.prune(now)
	if len(a.parcels) > 0 {
		l.lose(Loss{}, a.parcels[0].at, now)
	}
	l.close(class, counter, a)
}

func (l *Ledger) close(class int, counter limits.CounterID, a *account) {
	l.parcels -= len(a.parcels)
	l.counters.Add(-1)
	delete(l.classes[class], counter)
	if len(l.classes[class]) == 0 {
		l.classes[class] = nil // A map keeps its memory.
	}
}

func (l *Ledger) lose(loss Loss, from, to float64) {
	if l.options.Dropped != nil {
		l.options.Dropped(loss.between(from, to))
	}
}

func (l *Ledger) signal() {
	select {
	case l.filled <- struct{}{}:
	default:
	}
}

// Forget drops the usage of an operation's counter, which is being reset. It returns what is lost should the store fail to
// reset it, or the zero Loss if there was no usage.
func (l *Ledger) Forget(op *store.Op, now time.Time) Loss {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.classes[classOf(op)][op.Counter]
	if a == nil {
		return Loss{}
	}
	l.close(classOf(op), op.Counter, a)
	return Loss{}.between(a.parcels[0].at, l.options.StoreTime(now))
}

// Abandon drops all usage, as lost.
func (l *Ledger) Abandon(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for class, accounts := range l.classes {
		for counter, a := range accounts {
			l.drop(class, counter, a, l.options.StoreTime(now))
		}
	}
}

// Undelivered calls f for each part of the usage of an operation's counter, with its instant. f must not use the ledger.
func (l *Ledger) Undelivered(op *store.Op, f func(cost, at float64)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.classes[classOf(op)][op.Counter]; a != nil {
		for _, p := range a.parcels {
			if cost := p.spent - p.refunded - p.delivered; cost > 0 {
				f(cost, p.at)
			}
		}
	}
}

// Waiting is what a ledger has yet to deliver.
type Waiting struct{ Counters, Settles int }

// Waiting returns how much there is.
func (l *Ledger) Waiting() Waiting {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Waiting{Counters: int(l.counters.Load()), Settles: len(l.kept)}
}
