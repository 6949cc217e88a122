package rlqs

import (
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/rlqs/division"
)

// round charges and divides the pools that are due, and returns when the next is: the zero time if there is no bucket.
// It reads the clock again after the store has answered. Reports go on meanwhile.
func (l *book) round(clock func() time.Time) (next time.Time) {
	now := clock()
	pools, charges := l.dueAt(now)
	readings := l.engine.Charge(charges, now)

	now = clock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep(now)
	var divided []*pool
	for i, p := range pools {
		p.read(readings[i], charges[i].Cost, l.engine.Replicas(), now)
		if p.stale || now.Sub(p.dividedAt) >= roundEvery*3/4 {
			l.divide(p, now)
			divided = append(divided, p)
		}
		p.due = p.nextRound(now)
	}
	mail := map[*proxy]bool{}
	for _, p := range divided {
		for _, c := range p.claims {
			if l.assign(c.bucket) {
				mail[c.bucket.proxy] = true
			}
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
			pools, charges = append(pools, p), append(charges, engine.Charge{Bucket: p.bucket, Meter: new(p.meter), Cost: p.pay(now)})
		}
	}
	return pools, charges
}

func (l *book) divide(p *pool, now time.Time) {
	others, heard := l.peers[p.meter.Counter]
	part := 1.0
	if p.failure != "" && !heard && p.created.After(l.peersAt) { // Any replica may have this counter too, unknown to the others.
		part /= float64(l.engine.Replicas())
	}
	p.divide(others.Add(division.Summary{Callers: l.callers[p.meter.Counter]}), part, now)
	if len(p.claims) == 0 && len(p.unpaid) == 0 {
		delete(l.pools, p.meter.Counter)
	}
}

// sweep forgets the buckets that are no longer reported.
func (l *book) sweep(now time.Time) {
	if now.Sub(l.sweptAt) < roundEvery*3/4 {
		return
	}
	l.sweptAt = now
	for p := range l.proxies {
		for _, b := range p.buckets {
			if now.Sub(b.reportedAt) > silentAfter {
				l.forget(b)
			}
		}
	}
}

func (l *book) nextDue(now time.Time) (next time.Time) {
	if len(l.pools) == 0 && l.buckets > 0 {
		return now.Add(roundEvery)
	}
	for _, p := range l.pools {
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
