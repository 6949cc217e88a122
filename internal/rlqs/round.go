package rlqs

import (
	"context"
	"maps"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/rlqs/division"
)

// round charges and divides the pools that are due, and returns when the next is: the zero time if there is no bucket.
// It reads the clock again after the store has answered. Reports go on meanwhile.
func (l *book) round(ctx context.Context, clock func() time.Time) (next time.Time) {
	now := clock()
	pools, charges := l.dueAt(now)
	readings := l.engine.Charge(charges, now)

	now = clock()
	divided, small := l.divideAll(pools, charges, readings, now)
	l.handOut(ctx, small, now)
	return l.assignAll(divided, now)
}

// divideAll takes in the readings. It returns the pools that it has divided anew, and those of them that are of small limits.
func (l *book) divideAll(pools []*pool, charges []engine.Charge, readings []engine.Reading, now time.Time) (divided, small []*pool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep(now)
	for i, p := range pools {
		p.read(readings[i], charges[i].Total(), l.engine.Replicas(), now)
		if !p.due.IsZero() { // Otherwise a report has asked for another round meanwhile.
			p.due = p.nextRound(now)
		}
		if p.terms.Small() {
			small = append(small, p)
		}
		if p.stale || p.terms.Small() || p.alone() && !p.terms.Paced() || now.Sub(p.dividedAt) >= roundEvery*3/4 {
			l.divide(p, now)
			divided = append(divided, p)
		}
	}
	return divided, small
}

func (l *book) assignAll(pools []*pool, now time.Time) (next time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	mail := map[*proxy]bool{}
	for _, p := range pools {
		for c := range p.current() {
			if l.assign(c.bucket) {
				mail[c.bucket.proxy] = true
			}
		}
		if len(p.claims) == 0 && len(p.unpaid) == 0 && (p.holding.posted == 0 || now.Sub(p.holding.postedAt) > p.holding.life) {
			delete(l.pools, p.meter.Counter)
		}
	}
	for p := range mail {
		signal(p.mail)
	}
	return l.nextDue(now)
}

func (l *book) dueAt(now time.Time) (pools []*pool, charges []engine.Charge) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.pools {
		if p.stale || !now.Before(p.due) {
			pools = append(pools, p)
		}
	}
	for _, p := range pools { // A part must fit all of its bucket's small limits at one time.
		if !p.terms.Small() {
			continue
		}
		for c := range p.current() {
			for other := range c.bucket.smallClaims() {
				if !other.pool.stale && now.Before(other.pool.due) {
					other.pool.due = now
					pools = append(pools, other.pool)
				}
			}
		}
	}
	for _, p := range pools {
		p.due = now
		charges = append(charges, p.pay(now))
	}
	return pools, charges
}

func (l *book) divide(p *pool, now time.Time) {
	others, heard := l.peers[p.meter.Counter]
	part := 1.0
	if p.failure != "" && !heard && p.created.After(l.peersAt) { // Any replica may have this counter too, unknown to the others.
		part /= float64(l.engine.Replicas())
	}
	const hearsWithin = 2 * roundEvery
	p.unheard = !p.terms.Small() && p.created.Sub(l.peersAt) > hearsWithin && now.Sub(p.created) < hearsWithin
	p.divide(others.Add(division.Summary{Callers: l.callers[p.meter.Counter]}), part, now)
}

// sweep forgets the buckets that are no longer reported.
func (l *book) sweep(now time.Time) {
	if now.Sub(l.sweptAt) < roundEvery*3/4 {
		return
	}
	l.sweptAt = now
	for _, proxies := range []map[*proxy]bool{l.proxies, l.ended} {
		for p := range proxies {
			for _, b := range p.buckets {
				if now.After(b.lapsesAt()) {
					l.forget(b)
				}
			}
		}
	}
	maps.DeleteFunc(l.ended, func(p *proxy, _ bool) bool { return len(p.buckets) == 0 })
}

func (l *book) nextDue(now time.Time) (next time.Time) {
	if len(l.pools) == 0 && l.buckets > 0 {
		return now.Add(roundEvery)
	}
	for _, p := range l.pools {
		if p.due.Before(now) {
			return now
		}
		if next.IsZero() || p.due.Before(next) {
			next = p.due
		}
	}
	return next
}

// hasten makes every pool due.
func (l *book) hasten() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.pools {
		p.due = time.Time{}
	}
}
