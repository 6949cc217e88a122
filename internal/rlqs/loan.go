package rlqs

import (
	"math"
	"time"
)

const (
	// lendFrom is how much of a limit a bucket's part must be for a loan to begin.
	lendFrom = 0.8
	// turnWithin is how long after a window's start a loan may begin. Until then Envoy admits from the last window's part.
	turnWithin = 250 * time.Millisecond
	// worthLending is how much of a limit the counter may be out by, and still give a part of [lendFrom].
	worthLending = 1.0 / 12
)

// loan has Envoy keep the count of a small limit, for a bucket that has it alone.
//
// A report does not say whether its requests came before or after a window turned, or how much a token bucket has regained
// since. The counter assumes the worst, and so would a part that is filled anew from it. But Envoy's own token bucket knows.
// So it is filled when the window turns, or given the limit's rate, and then left as it is. The counter is charged as ever,
// and the part goes on beside the loan, to take over when that ends.
type loan struct {
	assignment
	claim    *claim
	capacity float64   // of the claim's limit, in requests
	regains  float64   // its rate, in requests
	turnedAt time.Time // of the claim's pool
	reported bool      // since it began
	called   bool      // it has ended, and what Envoy made of it is held until the next report
}

func (l *loan) runs() bool { return l != nil && !l.called && l.turnedAt.Equal(l.claim.pool.turnedAt) }

func (l *loan) callIn() {
	if l != nil {
		l.called = true
	}
}

func (c *claim) lent() bool { return c.bucket.loan.runs() && c.bucket.loan.claim == c }

// lend begins a loan if one is of use. The bucket's part has just been brought up to date.
func (b *bucket) lend(now time.Time) {
	c, held := b.claims[b.part.meter], b.part.size+b.part.recalled
	if cost := held * c.cost; cost < lendFrom*c.terms.Capacity || cost > c.left()-c.pool.owed() {
		return
	}
	l := loan{
		assignment: assignment{rate: leastRate, depth: held, part: true},
		claim:      c, capacity: c.terms.Capacity / c.cost, regains: c.terms.Rate / c.cost, turnedAt: c.pool.turnedAt,
	}
	var begins bool
	switch {
	case c.terms.Window: // A bucket that has denied all leaves no doubt.
		begins = c.pool.turnedAt.Equal(now) && c.pool.onTime && b.sent != denyAll && (b.loan == nil || b.loan.claim == c)
	case c.pool.meter.Limit.Algorithm.Traits().Refills:
		begins = b.loan == nil && l.outrunsReports()
		l.rate = math.Floor(l.regains*fillSeconds) / fillSeconds
	}
	if begins && l.safe(now) {
		b.loan, b.part.size, b.part.recalled = new(l), held, 0
		b.part.refill = b.part.refill || c.terms.Window
	}
}

// outrunsReports reports whether a token bucket that a burst of [lendFrom] has drawn on would be reported too late for the next.
func (l *loan) outrunsReports() bool {
	return l.regains*l.claim.bucket.dueWithin().Seconds() > (1-lendFrom+worthLending)*l.capacity
}

// safe reports whether the bucket has all its small limits alone, and the others have room for the loan.
func (l *loan) safe(now time.Time) bool {
	if !l.claim.terms.Window && l.claim.pool.failure != "" { // It has all of the rate, and other replicas now take their shares unseen.
		return false
	}
	for c := range l.claim.bucket.smallClaims() {
		if !c.pool.alone() || c != l.claim && c.left()-c.pool.owed() < 2*l.reach(now)*c.cost {
			return false
		}
	}
	return true
}

// reach is the most that Envoy can admit of a loan before its next report has been answered.
func (l *loan) reach(now time.Time) float64 {
	b := l.claim.bucket
	reach := l.depth + l.regains*(max(b.reportsEvery(), now.Sub(b.reportedAt))+roundEvery).Seconds()
	if l.claim.terms.Window {
		reach += l.depth
	}
	return reach
}

// held is the requests that a claim's bucket may have, and that its counter has not been told of. Of a window that is lent,
// the part is all there can be.
func (c *claim) held(now time.Time) float64 {
	l, held := c.bucket.loan, c.bucket.part.size+c.bucket.part.recalled
	if l == nil || l.claim == c && c.terms.Window {
		return held
	}
	return max(held, l.reach(now))
}

// reviewLoan takes in a report. Unless the loan is still of use it ends, and Envoy's token bucket is filled with the part.
func (b *bucket) reviewLoan(u usage, now time.Time) {
	l := b.loan
	if l == nil {
		return
	}
	var useful bool
	switch c := l.claim; {
	case c.bucket == nil, c.terms.Capacity/c.cost != l.capacity, c.terms.Rate/c.cost != l.regains: // The limit has changed.
	case !c.terms.Window:
		useful = l.outrunsReports()
	case l.reported:
		useful = u.denied == 0
	default: // The report spans the turn of the window.
		useful = float64(u.allowed) > worthLending*l.capacity
	}
	l.reported = true
	b.part.refill = !useful || !l.runs() || !l.safe(now)
	if b.part.refill {
		b.loan = nil
	}
}

// lasts reports whether the loan runs. It calls it in if a failure mode has taken over, or the bucket's others allow less.
func (l *loan) lasts(others assignment) bool {
	if !l.runs() {
		return false
	}
	l.called = !l.claim.inParts() || others.rate < l.rate || others.depth < l.depth || others.lapsed
	return !l.called
}

// keepsCount reports whether Envoy may know of more budget than the counter does.
func (b *bucket) keepsCount() bool {
	return b.loan.runs() && b.loan.claim.left() < b.loan.claim.terms.Capacity
}
