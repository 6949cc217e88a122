package store

import (
	"math"

	"envoy-rls/internal/limits/algo"
)

// Reservation is what a counter remembers under one request's ID.
//
// Mostly it is a single estimate that waits for its settle. But unless the action is [Action.Unique] a client may choose its
// IDs, and Envoy settles refused requests too. Settles under one ID cannot be told apart, so each is read in the way that
// gives the client least: it is a refused request's for as long as one of those is due, and after that it replaces the
// smallest estimate.
//
// The zero Reservation remembers nothing.
type Reservation struct {
	End        float64 // of the lease, which all that it holds share
	Generation float64 // of the counter's leases

	Held     float64 // reserves that passed, and are not settled
	Estimate float64 // their sum
	Smallest float64 // the least of them

	// Window is where the first that cost anything went. For a bucket that is when it will have refilled the estimate and all
	// that was missing before, plus the [Leases.Returned] of the time: it comes sooner by what others give back meanwhile.
	Window float64
	// Since is when a bucket was charged that reserve, or else 0. It is neither stored nor used once there is Doubt.
	Since float64

	Refused float64 // settles that are due from reserves refused while others were held
	// Early is those due from reserves refused while none was. Such a settle may never come, and a client may well try again
	// under the same ID, so a settle that reports a cost is not taken for one of these.
	Early float64
	// Doubt says that a settle without a cost was taken for a refused request's. If it was not, its estimate has to stand.
	Doubt bool

	Changed bool // and so must be stored
}

// AwaitRefused is how long the settle of a refused request is waited for, in microseconds. Envoy sends it at once.
const AwaitRefused = 10e6

// reservation returns an operation's reservation, brought up to now.
func (x *Leases) reservation(op *Op, now float64) *Reservation {
	r := x.Reservations[op.Request]
	if r.End <= now || r.Held > 0 && r.Generation != x.Generation {
		*r = Reservation{Changed: r.Changed}
	}
	return r
}

// reserve remembers a cost that has been charged, and reports whether there was room to.
func (x *Leases) reserve(op *Op, window, now float64) bool {
	if x.Open >= algo.MaxReservations {
		x.refuse(op, now)
		return false
	}
	r := x.reservation(op, now)
	if x.Generation == 0 {
		x.Generation = now
	}
	if r.Held == 0 {
		r.End, r.Generation, r.Smallest = 0, x.Generation, op.Cost
	} else {
		x.count(r.End, -r.Held, now)
	}
	if r.Window == 0 && window != 0 {
		r.Window = window
		if op.Algorithm.Traits().Refills {
			r.Window, r.Since = window+x.Returned, now
		}
	}
	r.End = max(r.End, x.leaseEnd(op.Lease, now))
	r.Held++
	r.Estimate = min(r.Estimate+op.Cost, algo.MaxTotal)
	r.Smallest = min(r.Smallest, op.Cost)
	r.Changed = true
	x.Estimates = min(x.Estimates+op.Cost, algo.MaxTotal)
	x.count(r.End, r.Held, now)
	return true
}

// refuse notes that a settle will come for which nothing is held.
func (x *Leases) refuse(op *Op, now float64) {
	if op.Unique {
		return
	}
	r := x.reservation(op, now)
	r.Changed = true
	if r.Held > 0 {
		r.Refused++
	} else {
		r.Early++
		r.End = now + AwaitRefused
	}
}

// withdraw turns a reserve that passed into one that was refused, and reports whether it was still held.
func (x *Leases) withdraw(op *Op, now float64) bool {
	r := x.reservation(op, now)
	if r.Held == 0 {
		return false
	}
	x.release(r, max(r.Estimate-op.Cost, 0), now)
	x.refuse(op, now)
	return true
}

// settlement is what a settle does to the counter.
type settlement struct {
	ended     bool    // a reservation
	unmatched bool    // nothing was there
	more      float64 // to charge, or if negative to give back
	window    float64
}

func (x *Leases) settle(op *Op, now float64) settlement {
	r := x.reservation(op, now)
	switch {
	case r.Early > 0 && (op.Cost == 0 || r.Held == 0):
		r.Early--
	case r.Refused > 0:
		r.Refused--
	case r.Held == 0:
		return r.settleNothing(op, now)
	case op.Kind == Release || op.Cost == 0 && r.Doubt:
		x.release(r, min(float64((r.Held-1)*r.Smallest), r.Estimate), now) // It may be the largest that stands.
		return settlement{ended: true}
	default:
		estimate := r.Estimate
		if r.Held > 1 {
			estimate = min(r.Smallest, estimate)
		}
		window := x.windowOf(r, &op.Terms)
		x.release(r, r.Estimate-estimate, now)
		return settlement{ended: true, more: op.Cost - estimate, window: window}
	}
	if op.Kind == Release && r.Held > 0 {
		r.Doubt = true
	}
	if r.Held+r.Early == 0 {
		r.End = 0
	}
	r.Changed = true
	return settlement{more: op.Unreserved}
}

// settleNothing is for a settle that finds no reserve. Under a unique ID it leaves an empty record, so that it charges once.
func (r *Reservation) settleNothing(op *Op, now float64) settlement {
	if r.End != 0 {
		return settlement{}
	}
	if op.Unique && op.Unreserved > 0 {
		r.End, r.Changed = now+op.Lease, true
	}
	return settlement{unmatched: true, more: op.Unreserved}
}

// windowOf returns the window that a reservation's estimate can go back to. A bucket takes back only what it surely has not
// refilled, going by the reserve's place in the refill's queue, or else as if it had nothing else to refill.
func (x *Leases) windowOf(r *Reservation, t *algo.Terms) float64 {
	if r.Window == 0 || !t.Algorithm.Traits().Refills {
		return r.Window
	}
	alone := 1.0 // long past; 0 would mean the latest spending
	if r.Since != 0 && !r.Doubt {
		alone = r.Since + math.Ceil(float64(r.Smallest*t.Period)/t.Amount)
	}
	return max(r.Window-x.Returned, alone)
}

// release ends one of the reserves that are held, and leaves the others with this estimate.
func (x *Leases) release(r *Reservation, estimate, now float64) {
	x.count(r.End, -1, now)
	x.Estimates = max(x.Estimates-(r.Estimate-estimate), 0)
	r.Held--
	r.Estimate, r.Changed = estimate, true
	if r.Held > 0 {
		return
	}
	*r = Reservation{Early: r.Early + r.Refused, Changed: true}
	if r.Early > 0 {
		r.End = now + AwaitRefused
	}
}
