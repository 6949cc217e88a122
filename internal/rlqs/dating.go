package rlqs

import (
	"math"
	"time"
)

// A report does not say when in its interval the requests came. Counted from the report, they would stay on the counter for
// too long, or go to the next window, and a client that keeps to its limit would be refused. So those of a bucket that has
// its counter alone count from the earliest time in the interval at which the counter had room for them. That creates no
// budget: by those times the client has kept to the limit.
//
// It does let budget be used up to an interval early or late. A limit that is [pool.exact] must not, and has a [loan] instead.

// opening is the room that the counter has had from some time on.
type opening struct {
	from time.Time
	room float64
}

// openings are those since the last report. Each has more room than the one before.
type openings []opening

// exact reports whether no request may count from before it came. A sliding counter only estimates that time anyway.
func (p *pool) exact() bool {
	traits := p.meter.Limit.Algorithm.Traits()
	return p.terms.Small() && (!traits.Slides || traits.Logs)
}

// noteRoom brings the openings up to date with the supply.
func (p *pool) noteRoom(now time.Time) {
	room := math.Floor(p.supply.Burst - p.owed())
	// A token bucket that is not full has had another use for its refill.
	refilling := p.meter.Limit.Algorithm.Traits().Refills && room < p.terms.Capacity
	if refilling || !p.alone() || p.terms.Paced() || p.failure != "" {
		p.openings = nil
		return
	}
	from := now
	for len(p.openings) > 0 && p.openings[len(p.openings)-1].room >= room {
		from, p.openings = p.openings[len(p.openings)-1].from, p.openings[:len(p.openings)-1]
	}
	p.openings = append(p.openings, opening{from, room})
}

// book notes the cost of a bucket's report.
func (p *pool) book(cost float64, b *bucket, now time.Time) {
	since, openings, traits := b.reportedAt, p.openings, p.meter.Limit.Algorithm.Traits()
	switch {
	case !p.alone():
		openings = nil
	case p.exact() && p.terms.Window && now.Sub(p.balance.Reset) < turnWithin: // Its window may end before the next round.
		since = p.readAt
	case p.exact():
		openings = nil
	case p.readAt.IsZero() && traits.Slides && !p.terms.Paced(): // A first request, which is reported at once.
		openings = []opening{{now, p.terms.Capacity}}
	}
	dated := 0.0
	for _, o := range openings {
		more := max(min(cost, o.room)-dated, 0)
		if o.from.Before(since) {
			o.from = since
		}
		if traits.Slides { // So that it is back for the round in which its period ends.
			o.from = o.from.Truncate(roundEvery)
		}
		p.owe(more, b.reportsEvery(), o.from)
		dated += more
	}
	p.owe(cost-dated, b.reportsEvery(), time.Time{})
	p.openings = p.openings[:0]
	if len(openings) > 0 && (cost == 0 || !traits.Refills) {
		p.openings = append(p.openings, opening{now, openings[len(openings)-1].room - cost})
	}
}

// countsEarlier reports whether usage from some time is to be charged as of then. Within a fixed window that is all one.
func (p *pool) countsEarlier(from, now time.Time) bool {
	if p.terms.Window {
		return !from.IsZero() && (from.Before(p.turnedAt) || !p.readAt.IsZero() && !now.Before(p.balance.Reset))
	}
	return !from.IsZero()
}
