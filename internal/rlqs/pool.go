package rlqs

import (
	"iter"
	"math"
	"slices"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/rlqs/division"
)

const (
	// Each counter is charged, read and divided this often. Times are whole multiples, so that all go in one batch.
	roundEvery = time.Second
	// fineRound is how often one is charged that ShouldRateLimit draws on too, or that has failed closed.
	fineRound = 100 * time.Millisecond
	// deliveryTakes is how long after an outage all replicas are taken to have delivered their usage.
	deliveryTakes = 2500 * time.Millisecond
)

// pool is one counter, as the buckets of this replica's proxies draw on it.
//
// A report brings five seconds of usage at once, which the counter of 300 a second cannot hold. Charged whole, it would
// lock callers of ShouldRateLimit out for a moment and then be forgotten. So usage is paid in instalments until the next
// report, and callers find the counter as they would if the proxies had been calling too.
type pool struct {
	meter      engine.Meter // as of the report that it last followed
	bucket     *engine.Bucket
	terms      division.Terms
	followedAt time.Time
	claims     []*claim
	created    time.Time

	unpaid   []instalments
	rest     float64 // that rounding has left over, since counters hold whole numbers
	openings openings
	paidAt   time.Time
	due      time.Time // of the next round
	stale    bool      // reports must wait for the next round to be answered

	balance  division.Balance
	failure  limits.FailureMode
	readAt   time.Time
	failedAt time.Time // when it last could not be read
	turnedAt time.Time // when a reading first showed the current fixed window, after another
	onTime   bool      // that was within [turnWithin] of the window's start

	account   division.Account
	forgiving time.Time // until when reports may be of requests that other terms admitted, and so make no debt

	all       division.Summary // of every replica
	supply    division.Supply
	division  division.Division
	dividedAt time.Time
	unheard   bool // it was divided without word from the other replicas, which is on its way

	// Of a small limit.
	parts   division.Parts
	holding holding
}

// instalments is the usage of one report that is yet to be charged.
type instalments struct {
	left, perSecond float64
	from            time.Time // when it counts from; zero for when it is charged
}

func termsOf(l *limits.Limit) division.Terms {
	return division.Terms{
		Rate: float64(l.Amount) / l.Period().Seconds(), Capacity: float64(l.Capacity()),
		Window: l.Algorithm == algo.FixedWindow, Queue: l.Algorithm.Traits().Holds, Interval: division.Interval,
	}
}

func newPool(m *engine.Meter, now time.Time) *pool {
	terms := termsOf(m.Limit)
	return &pool{terms: terms, created: now, paidAt: now, stale: true, balance: division.Balance{Left: terms.Capacity}}
}

// follow takes up the limit as a bucket's latest match has it. Rules that share a counter may have different amounts. The
// pool then keeps the greatest that is being reported, and each lesser one binds only its own claims.
func (p *pool) follow(b *engine.Bucket, m *engine.Meter, now time.Time) {
	terms := termsOf(m.Limit)
	terms.Interval = p.terms.Interval
	if terms.Below(p.terms) && now.Sub(p.followedAt) < silence(terms.Interval) && !slices.Equal(b.Entries, p.bucket.Entries) {
		return
	}
	p.meter, p.bucket, p.followedAt = *m, b, now
	if terms != p.terms {
		p.terms, p.stale, p.account, p.forgiving = terms, true, division.Account{}, now.Add(silence(terms.Interval))
		p.openings = nil
	}
}

// alone reports whether nothing draws on the counter but one bucket of one proxy, as far as this replica has heard.
func (p *pool) alone() bool {
	return len(p.claims) == 1 && p.all.Proxies() <= 1 && p.all.Callers == 0 && p.holding.others == 0
}

// owe notes usage that a report has brought, to be paid over some time.
func (p *pool) owe(cost float64, over time.Duration, from time.Time) {
	const most = 4 * MaxStreams // Reports that come faster than Envoy sends them are joined.
	if cost == 0 {
		return
	}
	if len(p.unpaid) < most {
		p.unpaid = append(p.unpaid, instalments{from: from})
	}
	last := &p.unpaid[len(p.unpaid)-1]
	last.left, last.perSecond = last.left+cost, last.perSecond+cost/over.Seconds()
	if !p.terms.Paced() && !p.terms.Small() && cost > p.balance.Left/10 { // The answer would be wrong without it.
		p.stale = true
	}
}

// owed is the usage that is yet to be charged.
func (p *pool) owed() (cost float64) {
	for _, u := range p.unpaid {
		cost += u.left
	}
	return cost
}

// pay takes out what is to be charged now. A window is paid for at its start, before callers can take the proxies' part.
func (p *pool) pay(now time.Time) engine.Charge {
	charge := engine.Charge{Bucket: p.bucket, Meter: new(p.meter)}
	span := min(now.Sub(p.paidAt), roundEvery*3/2)
	switch {
	case !p.terms.Paced():
		span = longestInterval
	case p.terms.Window && now.Before(p.balance.Reset):
		return charge
	case p.terms.Window:
		span = p.meter.Limit.Period()
	}
	p.paidAt = now
	cost := 0.0
	for i := range p.unpaid {
		u := &p.unpaid[i]
		if p.countsEarlier(u.from, now) {
			charge.Earlier, u.left = append(charge.Earlier, engine.Dated{Cost: u.left, At: u.from}), 0
		}
		part := min(u.left, u.perSecond*span.Seconds()*(1+1e-9))
		u.left, cost = u.left-part, cost+part
	}
	p.unpaid = slices.DeleteFunc(p.unpaid, func(u instalments) bool { return u.left <= 0 })
	charge.Cost = math.Floor(cost + p.rest + 0.5)
	p.rest += cost - charge.Cost
	return charge
}

// read takes in what came of a charge.
func (p *pool) read(r engine.Reading, cost float64, replicas int, now time.Time) {
	carries := p.terms.Window && !p.terms.Paced() && !p.terms.Small() // what it overspends, into the next window
	was := p.balance
	p.balance = division.Balance{Left: r.Left, Wait: r.Wait, Reset: now.Add(r.Reset)}
	if r.Failure != "" {
		p.failedAt = now
	}
	// A failed reading lacks what the other replicas admit meanwhile, and so does the counter until they have delivered that.
	if now.Sub(p.failedAt) < deliveryTakes {
		p.balance = p.terms.Lesser(p.balance, was, cost*float64(replicas), now.Sub(p.readAt), now)
	}
	if r.Failure != "" && r.Failure != limits.FailLocal {
		p.forgiving = now.Add(silence(p.terms.Interval))
	}
	if p.terms.Window && !p.terms.Paced() && !p.readAt.IsZero() && p.balance.Reset.Sub(was.Reset) > division.Interval {
		p.account, p.stale = p.account.NextWindow(p.all.Debt), true
		p.turnedAt, p.onTime = now, now.Sub(was.Reset).Abs() < turnWithin
	}
	if carries {
		p.account = p.account.Charged(p.terms, p.balance, cost, p.all.Debt)
	}
	p.holding.noteCharge(cost, now)
	p.stale = p.stale || r.Failure != p.failure
	p.failure, p.readAt = r.Failure, now
}

// nextRound returns when the counter is next charged.
func (p *pool) nextRound(now time.Time) time.Time {
	const together = 5 * time.Millisecond // Windows that end at one instant are read a little apart.
	switch {
	case p.failure == "" && p.terms.Window && p.balance.Reset.After(now) && p.balance.Reset.Sub(now) < roundEvery*3/2:
		return p.balance.Reset.Truncate(together).Add(together)
	case p.failure == limits.FailClosed, p.failure == "" && p.all.Callers > 0 && p.terms.Paced() && !p.terms.Window:
		return now.Truncate(fineRound).Add(fineRound)
	default:
		return now.Truncate(roundEvery).Add(roundEvery)
	}
}

// current returns the claims that have not ended.
func (p *pool) current() iter.Seq[*claim] {
	p.claims = slices.DeleteFunc(p.claims, func(c *claim) bool { return c.bucket == nil })
	return slices.Values(p.claims)
}

// summary is what this replica's proxies want of the counter, without those that are about to report to another.
func (p *pool) summary(now time.Time) division.Summary {
	s := summarize(p.claims, func(b *bucket) bool { return b == nil || b.proxy.ended && now.After(b.movesAt()) })
	s.Debt = p.account.Debt
	return s
}

// divide brings the debt up to now, and divides what there is. part is how much of the limit the replicas that are in
// others and this one have between them.
func (p *pool) divide(others division.Summary, part float64, now time.Time) {
	own, paced := p.summary(now), p.terms.Paced()
	p.all = own.Add(others)
	p.terms.Interval = max(p.all.Interval, division.Interval)
	if p.terms.Paced() != paced { // Its debt is of another kind.
		p.account = division.Account{}
	}
	if p.terms.Paced() && p.failure == "" && !p.dividedAt.IsZero() && now.After(p.forgiving) {
		p.account = p.account.Paced(p.terms, own, p.all, min(now.Sub(p.dividedAt), division.Interval))
	}
	p.supply = p.terms.Supply(p.balance, p.account.Due(p.terms, p.all.Debt))
	p.supply.Rate, p.supply.Burst = p.supply.Rate*part, p.supply.Burst*part
	if p.terms.Small() {
		p.parts = p.terms.Parts(p.balance.Left, p.all)
	}
	p.noteRoom(now)
	p.division, p.dividedAt, p.stale = p.all.Divide(p.supply.Rate), now, false
}
