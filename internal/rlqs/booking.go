package rlqs

import (
	"cmp"
	"math"
	"slices"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/rlqs/division"
)

// report takes in one bucket's usage. Mostly the answer goes to the proxy's outbox, now or after the next round. For a
// bucket that the book does not keep, it is returned.
func (l *book) report(p *proxy, domain string, u usage, now time.Time) (direct []action) {
	match := new(l.engine.MatchBucket(domain, u.entries, now))
	if match.Unenforced {
		l.degraded(concurrency)
	}
	seen, direct := l.enter(p, match, u, now)
	for _, r := range []engine.Requests{
		{Effect: engine.Admitted, Count: u.allowed - seen.shadowed},
		{Effect: engine.WouldDeny, Count: seen.shadowed, Cause: seen.shadow},
		{Effect: engine.Denied, Count: u.denied, Cause: seen.tightest},
	} {
		r.Span = u.elapsed
		l.engine.Record(match, r, seen.readings)
	}
	if u.deaf {
		return nil
	}
	return direct
}

// booked is what the observers need to know of a report.
type booked struct {
	readings         []engine.Reading
	shadowed         uint64 // requests that a limit in shadow mode would have refused
	shadow, tightest int    // the meters to blame for those, and for the denied
}

func (l *book) enter(p *proxy, match *engine.Bucket, u usage, now time.Time) (seen booked, direct []action) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reported++
	seen.readings = l.readings(match)
	b, active := p.buckets[u.id], u.allowed+u.denied > 0
	switch {
	case !l.proxies[p], b == nil && !active && u.deaf:
		return seen, nil
	case b != nil && !active && now.Sub(b.activeAt) >= idleAfter && (!b.spent && !b.keepsCount() || l.crowded(p)):
		l.forget(b)
		return seen, []action{{id: u.id, abandon: true}}
	}
	if full := l.lacksRoom(p, b, match, u); full != "" {
		l.degraded(full)
		if b != nil {
			l.forget(b)
		}
		a, tightest := l.evenShare(match, u)
		seen.tightest = tightest
		return seen, []action{{id: u.id, assignment: a, life: max(timeToLive, 3*min(u.elapsed, longestInterval)), abandon: !active}}
	}
	if b == nil {
		b = &bucket{proxy: p, id: u.id, deaf: u.deaf, moved: u.elapsed > 0, activeAt: now}
		p.buckets[u.id], l.buckets = b, l.buckets+1
	} else if active {
		b.activeAt = now
	}
	before := b.claims
	l.claim(b, match, now)
	seen.shadowed, seen.shadow = b.use(u, before, now)
	for _, c := range b.claims {
		if b.moved && b.reportedAt.IsZero() && c.pool != nil { // It comes from another replica with its full demand, which the last division lacks.
			c.pool.stale = true
		}
	}
	if b.tightest < len(b.claims) {
		seen.tightest = b.tightest
	}
	b.reportedAt, b.refused, b.waiting = now, u.denied > 0, true
	l.askForPart(b, before)
	l.assign(b)
	return seen, nil
}

// crowded reports whether idle buckets must go although they are spent, or keep a count. Otherwise those stay, since Envoy
// forgets what it knew of an abandoned bucket, and lets its next request pass.
func (l *book) crowded(p *proxy) bool {
	return len(p.buckets) > MaxBucketsPerStream/2 || len(l.pools) > MaxCounters/2 || l.memory > MaxBucketMemory/2
}

// askForPart brings the next round forward if a bucket's part may not last until its next report. before are its claims as
// of the last report. A bucket that has had no part yet is not answered until then, lest its requests be denied meanwhile.
func (l *book) askForPart(b *bucket, before []*claim) {
	first := !slices.ContainsFunc(before, func(c *claim) bool { return c.pool != nil && c.pool.terms.Small() })
	if !first && b.part.size >= b.offered*b.reportsEvery().Seconds() {
		return
	}
	for c := range b.smallClaims() {
		if c.left() < c.cost && !c.pool.stale {
			return
		}
	}
	for c := range b.smallClaims() {
		c.pool.due, b.part.awaited = time.Time{}, first && !b.deaf
		signal(l.hurry)
	}
}

// readings returns what each of a bucket's counters last said.
func (l *book) readings(match *engine.Bucket) []engine.Reading {
	readings := make([]engine.Reading, len(match.Meters))
	for i := range match.Meters {
		switch m, p := &match.Meters[i], l.pools[match.Meters[i].Counter]; {
		case m.Offline:
			readings[i].Failure = m.Failure
		case p == nil:
			readings[i].Left = float64(m.Limit.Capacity())
		default:
			readings[i].Left, readings[i].Failure = p.balance.Left, p.failure
		}
	}
	return readings
}

// use puts a report's requests on the bucket's claims, and takes its demand from them. before are the claims as of the
// last report. It returns the most requests that a limit in shadow mode would have refused, and that limit's meter.
func (b *bucket) use(u usage, before []*claim, now time.Time) (shadowed uint64, shadow int) {
	const shortest = 0.2 // seconds; a new bucket is reported at its first request, which says nothing of a rate
	seconds := u.seconds(b.reportedAt, now)
	covered := seconds
	if b.interval == 0 { // The first reports of a bucket come sooner than the rest, and hold for as long.
		covered = max(seconds, division.Interval.Seconds())
	}
	if seconds >= shortest {
		b.offered = float64(u.allowed+u.denied) / seconds
		// One early report, such as the first of a new bucket, does not shorten the wait for the next by much.
		elapsed := time.Duration(min(seconds, longestInterval.Seconds()) * float64(time.Second))
		// The report after a bucket's first covers only what was left of an interval.
		b.proxy.timed = b.proxy.timed || b.interval != 0 || b.reportedAt.IsZero()
		b.interval = max(elapsed, cmp.Or(b.interval, b.proxy.interval)*3/4, division.Interval)
		b.proxy.interval = b.interval
	}
	b.part.spend(u, b.offered)
	b.reviewLoan(u, now)
	for i, c := range b.claims {
		m, passed := &b.match.Meters[i], float64(u.allowed)
		if m.Shadow {
			refused := c.wouldRefuse(passed, seconds)
			passed -= refused
			if uint64(refused) > shadowed {
				shadowed, shadow = uint64(refused), i
			}
		}
		// A new claim of a known bucket is for a limit that did not yet apply to these requests.
		if c.pool != nil && (b.reportedAt.IsZero() || slices.Contains(before, c)) {
			c.admitted = passed * m.Cost / max(covered, shortest)
			c.pool.book(passed*m.Cost, b, now)
		}
	}
	return shadowed, shadow
}

// memoryOf reckons what keeping a bucket takes. Its ID is held encoded and as entries.
func memoryOf(id string, match *engine.Bucket) int {
	return 480 + 2*len(id) + 32*len(match.Entries) + 120*len(match.Meters) + len(match.Domain)
}

// lacksRoom returns the bound that keeping a bucket would break, if any. b is nil if it is new.
func (l *book) lacksRoom(p *proxy, b *bucket, match *engine.Bucket, u usage) (reason string) {
	switch {
	case b == nil && u.excess:
		return messageTooLarge
	case b == nil && len(p.buckets) >= MaxBucketsPerStream:
		return tooManyBuckets
	case b == nil && l.memory+memoryOf(u.id, match) > MaxBucketMemory:
		return tooMuchMemory
	case len(l.pools) >= MaxCounters && slices.ContainsFunc(match.Meters, func(m engine.Meter) bool { return !m.Offline && l.pools[m.Counter] == nil }):
		return tooManyCounters
	default:
		return ""
	}
}

// evenShare is the assignment of a bucket that there is no room to keep: the same part of each limit's rate as every
// stream would get. Leaving it without one would let a client who fills the book switch limits off. Where other buckets
// keep a pool of its counter, it is charged there and gets no more than they may.
func (l *book) evenShare(match *engine.Bucket, u usage) (_ assignment, tightest int) {
	streams := float64(len(l.proxies) * l.engine.Replicas())
	for _, m := range match.Meters {
		if p := l.pools[m.Counter]; p != nil && !m.Offline {
			p.owe(float64(u.allowed)*m.Cost, division.Interval, time.Time{})
		}
	}
	return combine(match.Meters, func(i int) assignment {
		m := &match.Meters[i]
		if m.Offline {
			return withoutCounter(m.Failure)
		}
		rate := termsOf(m.Limit).Rate
		share := rate / streams
		if p := l.pools[m.Counter]; p != nil && !p.dividedAt.IsZero() {
			share = min(share, p.division.Level)
		}
		return tokens(share, division.Supply{Rate: rate}, m.Cost)
	})
}

// claim gives a bucket a claim for each meter of its latest match, and keeps those that it had.
func (l *book) claim(b *bucket, match *engine.Bucket, now time.Time) {
	before := b.claims
	l.memory += memoryOf(b.id, match) - b.memory
	b.match, b.memory, b.claims = match, memoryOf(b.id, match), make([]*claim, len(match.Meters))
	for i := range match.Meters {
		m := &match.Meters[i]
		if m.Offline {
			b.claims[i] = &claim{bucket: b, meter: i, cost: m.Cost}
			continue
		}
		p := l.pools[m.Counter]
		if p == nil {
			p = newPool(m, now)
			l.pools[m.Counter] = p
		}
		p.follow(match, m, now)
		if at := slices.IndexFunc(before, func(c *claim) bool { return c.pool == p }); at >= 0 && !slices.Contains(b.claims, before[at]) {
			b.claims[i] = before[at]
		} else {
			b.claims[i] = &claim{bucket: b, pool: p, tokens: math.Inf(1)}
			p.claims = append(p.claims, b.claims[i])
		}
		b.claims[i].meter, b.claims[i].cost, b.claims[i].terms = i, m.Cost, termsOf(m.Limit)
		b.claims[i].binds = binds(match.Meters, i)
	}
	for _, c := range before {
		if !slices.Contains(b.claims, c) {
			c.bucket = nil
		}
	}
}
