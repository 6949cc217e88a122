package store

import (
	"math"
	"slices"
	"sort"

	"envoy-rls/internal/limits"
)

// Leases is a counter's open reservations, and its offences. It is stored beside the counter and read only for an
// [Action] that has a lease, so other calls pay nothing for it.
//
// It does not list the reservations. It has how many leases end when, and each [Reservation] is stored by itself under its
// request's ID. So an operation's work does not grow with their number. The zero value is empty.
type Leases struct {
	At         float64 // of the latest change
	Generation float64 // a reservation of another generation is void
	Open       float64 // reservations
	Expired    float64 // leases that have run out
	Offences   float64
	ForgetAt   float64    // when the offences return to none
	Ends       []LeaseEnd // soonest first. No element is ever overwritten, so copies may share them

	// These are 0 while nothing is open.
	Estimates float64 // the sum of the open ones. A lease that runs out takes an average part of it along
	Returned  float64 // what reservations have given back to a bucket, in microseconds of its refill

	Changed bool // and so must be stored
	// Reservations has an entry, which may be zero, for the ID of each operation.
	Reservations map[limits.RequestID]*Reservation

	unreported float64 // the part of Expired that no result has had as new
}

// LeaseEnd is the reservations that end at one instant.
type LeaseEnd struct{ At, Count float64 }

const (
	// Past ExactLeases different ends, a new one is rounded up to a multiple of the lease divided by LeaseSteps. That
	// keeps the record under a kilobyte.
	ExactLeases = 32
	LeaseSteps  = 16

	// RememberExpired is how long an idle record is kept for the sake of leases that ran out, in microseconds.
	RememberExpired = 600e6
)

// ExpiresAt is when the record can be forgotten. One that comes after it has a later generation.
func (x *Leases) ExpiresAt() float64 {
	at := max(x.ForgetAt, x.Generation+1)
	if x.Expired > 0 {
		at = max(at, x.At+RememberExpired)
	}
	if n := len(x.Ends); n > 0 {
		at = max(at, x.Ends[n-1].At+RememberExpired)
	}
	return at
}

// lapse drops what has run its time. A clock that has stepped back by more than a lease ends them all.
func (x *Leases) lapse(lease, now float64) {
	if x.ExpiresAt() <= now {
		*x = Leases{Changed: x.Changed, Reservations: x.Reservations}
	} else if x.At-now > lease {
		x.void(now)
	}
	for ; len(x.Ends) > 0 && x.Ends[0].At <= now; x.Ends = x.Ends[1:] {
		count := x.Ends[0].Count
		x.Estimates = math.Floor(float64(x.Estimates*(x.Open-count)) / x.Open)
		x.Open -= count
		x.Expired += count
		x.unreported += count
	}
	if x.Open == 0 {
		x.Estimates, x.Returned = 0, 0
	}
	if x.ForgetAt <= now {
		x.Offences, x.ForgetAt = 0, 0
	}
}

// void ends all reservations.
func (x *Leases) void(now float64) {
	x.At, x.Generation = now, max(now, x.Generation+1)
	x.Open, x.Ends = 0, nil
}

func (x *Leases) clear(now float64) {
	if x.Generation > 0 || x.Offences > 0 {
		x.void(now)
		x.Expired, x.Offences, x.ForgetAt, x.Changed = 0, 0, 0, true
	}
}

// offend counts an offence, and returns the end of its cooldown.
func (x *Leases) offend(a *Action, now float64) float64 {
	end := now + a.CooldownAfter(int(x.Offences))
	x.Offences++
	x.ForgetAt = end + Micros(a.Escalation.ForgetAfter)
	x.At, x.Changed = now, true
	return end
}

// leaseEnd is when a lease that starts now is over.
func (x *Leases) leaseEnd(lease, now float64) float64 {
	end := now + lease
	if step := math.Ceil(lease / LeaseSteps); len(x.Ends) >= ExactLeases {
		end += step - math.Mod(end, step)
	}
	return end
}

// count adds to the leases that end at an instant, or with a negative number takes from them.
func (x *Leases) count(end, more, now float64) {
	i := sort.Search(len(x.Ends), func(i int) bool { return x.Ends[i].At >= end })
	before, after, had := x.Ends[:i], x.Ends[i:], 0.0
	if len(after) > 0 && after[0].At == end {
		had, after = after[0].Count, after[1:]
	}
	more = max(more, -had)
	var own []LeaseEnd
	if had+more > 0 {
		own = []LeaseEnd{{end, had + more}}
	}
	x.Ends = slices.Concat(before, own, after)
	x.Open += more
	x.At, x.Changed = now, true
}

// report puts the numbers in a result. Leases count as newly expired only once that will be stored.
func (x *Leases) report(r *Result) {
	r.Open, r.Expired, r.Offences = uint32(x.Open), uint32(min(x.Expired, math.MaxUint32)), uint32(x.Offences)
	if x.Changed {
		r.NewlyExpired, x.unreported = uint32(x.unreported), 0
	}
}
