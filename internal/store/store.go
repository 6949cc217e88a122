// Package store is the contract between the engine and the places where counters live: an [Op] says what to do to one
// counter, a [Result] what came of it, and [Apply] is the one function that gets from the first to the second.
//
// It knows no rule, descriptor or failure mode, does no I/O and reads no clock.
//
// # Reservations
//
// A reservation's ID may have any length and any bytes. Eight bytes of its digest are stored. Envoy makes x-request-id
// at the edge, but inside a mesh a client may choose it.
//
// Repeating an ID gains nothing. Settles with the same ID cannot be told apart, so the service assumes whatever gives
// back least. It matches a settle first to a refused request that has not settled, and otherwise to the smallest open
// estimate. Reservations under one ID share the latest one's lease.
//
// What a settle leaves unused goes back to the window in which it was charged, never to a later one. A bucket refills
// the oldest spent tokens first, and no token comes back twice, however reservations overlap.
//
// A lease ends exactly, unless one counter's leases end at more than 32 different times. Then it may run over by a
// sixteenth of its length.
package store

import (
	"math"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
)

// Store holds counters. It sees nothing but operations, and gives each the result that [Apply] would. It is safe for
// concurrent use.
type Store interface {
	// Do carries out a request, and writes the result of Ops[i] to results[i]. It keeps no reference to either. An
	// operation that it could not carry out gets a result with only Err set.
	Do(r Request, results []Result)
}

// Request is the operations of one call, or of one step of a call.
type Request struct {
	Ops []Op // at least one

	// Others is what the rest of the call has found, which counts toward whether it passes.
	Others Tally
	// Split has each counter's operations decided apart, as if they were the whole request. Otherwise all are decided
	// in one step, or fail with [ErrSplit].
	Split bool

	Now      time.Time // when the call came; a store with a clock of its own counts by that clock
	Deadline time.Time // when to stop waiting; zero for the store's own timeout
}

// Result is what came of an operation.
type Result struct {
	Err error // ErrDown, ErrLate, ErrSplit or an *UnansweredError

	Fits    bool // there was room, or none was needed
	Cooling bool // a cooldown was running when the call came
	// RefusalWrites, after a Peek, says that a Take in a refused call would change the counter all the same.
	RefusalWrites bool
	Reserved      bool // a Take has opened a reservation, or a Settle or a Release has ended one
	Unmatched     bool // a Settle or a Release has found nothing under its ID, not even a refusal

	// From the counter's leases, if the operation reads them, as of the end of the whole request.
	Open, Expired, Offences uint32
	NewlyExpired            uint32 // the part of Expired that no result has had before

	Before float64 // the balance before the operation; negative in debt
	Left   float64 // the balance after it
	Used   float64 // the counter's [algo.State.Used] after it
	Window float64 // names the window that the cost went to; 0 if nothing was spent

	// These are as of the end of the whole request.
	Wait        time.Duration // until the same cost fits, or Never
	Reset       time.Duration // until the budget is whole
	CooldownFor time.Duration // until the cooldown ends
	Hold        time.Duration // until the call's turn at a leaky bucket

	// Of a fixed window; zero for other algorithms.
	WindowEnd float64   // by the store's clock
	Retained  algo.Mark // the end and the count of some earlier window

	After Snapshot
}

// Spent reports whether the operation has taken anything that an Undo would give back.
func (r *Result) Spent() bool { return r.Window != 0 || r.Reserved }

// Snapshot is a counter as the store last had it.
type Snapshot struct {
	algo.State  // under a cap on places, Used is those that are taken
	CooldownEnd float64
	Sampled     bool // it is a long log, and has only the marks that the operation's wait depends on

	At       float64       // by the store's clock
	Skew     time.Duration // how far that clock is ahead of this host's
	Sequence uint64        // greater for a later snapshot from the same store
}

// Never is the wait of a cost that no wait makes room for.
const Never = time.Duration(math.MaxInt64)

// ByCounter returns the positions of each counter's operations, in order. It is how a store splits a request.
func ByCounter(ops []Op) (groups [][]int) {
	index := make(map[limits.CounterID]int, len(ops))
	for i := range ops {
		group, seen := index[ops[i].Counter]
		if !seen {
			group = len(groups)
			index[ops[i].Counter] = group
			groups = append(groups, nil)
		}
		groups[group] = append(groups[group], i)
	}
	return groups
}

// Instant is a time as operations and states hold it: microseconds since the epoch.
func Instant(t time.Time) float64 { return float64(t.UnixMicro()) }

// Micros is a duration as operations hold it.
func Micros(d time.Duration) float64 { return float64(d.Microseconds()) }

// until is the time from now to instant: not negative, and at most two of the longest period, unless it is infinite.
func until(instant, now float64) time.Duration {
	if math.IsInf(instant, 1) {
		return Never
	}
	return time.Duration(min(max(instant-now, 0), 2*Micros(limits.MaxPeriod))) * time.Microsecond
}
