package rlqs

import (
	"cmp"
	"context"
	"encoding/base64"
	"math"
	"slices"
	"time"

	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/rlqs/division"
)

// A small limit is not divided as a rate, since the shallowest token bucket on each of ten proxies holds more than 3 a
// minute. Each bucket gets a part instead: a number of requests, which does not refill. The parts of all proxies add up to
// no more than the counter has left.
//
// The counter is charged only for what was used, so it does not know of the parts. Each replica posts what it holds on the
// counter's own board, and learns in the same step what the others do. It gives out only what it has just posted.

const (
	// holdingEvery is how often a holding that has not changed is posted.
	holdingEvery = division.Interval
	// A charge stays in the posted holding for this long. Another replica may have read the counter just before it.
	chargeLingers = roundEvery / 2
	// postsAtOnce keeps a round short. The other holdings wait for the next.
	postsAtOnce = 200
)

// part is what a bucket may admit of its small limits, in requests, from its last report on.
type part struct {
	size     float64
	recalled float64 // taken back since that report, and so perhaps used before the proxy heard of it
	recent   float64 // see [division.Recent]
	meter    int     // that allows the least

	refill  bool // the proxy's token bucket must start again, full
	awaited bool // the first answer waits for a round
	givenAt time.Time
}

// spend takes in a report. Envoy keeps a token bucket's fullness when its size changes, which makes a change between
// reports safe but not exact. Filling it anew at each report makes it exact again.
func (p *part) spend(u usage, offered float64) {
	p.size = max(min(p.size, p.size+p.recalled-float64(u.allowed)), 0)
	p.recalled = 0
	p.recent = division.Recent(p.recent, offered)
	p.refill = p.refill || u.allowed+u.denied > 0
}

// holding is what this replica's buckets have of a small limit's counter, in the limit's units.
type holding struct {
	board    board.Board
	posted   float64
	postedAt time.Time
	life     time.Duration // it outlasts a replica that has gone until its proxies have reported elsewhere
	others   float64       // that the other replicas held then

	charged   float64 // lately
	chargedAt time.Time

	// These hold within a round.
	own     float64 // the buckets' parts, and the usage that is not yet charged
	room    float64 // that may still be given out
	wanted  bool    // a bucket should have more
	pressed bool    // and has requests
}

func (h *holding) noteCharge(cost float64, now time.Time) {
	if now.Sub(h.chargedAt) >= chargeLingers {
		h.charged = 0
	}
	if cost > 0 {
		h.charged, h.chargedAt = h.charged+cost, now
	}
}

// posting is a holding on its way to the board.
type posting struct {
	pool   *pool
	number float64
	life   time.Duration
	others uint64
	err    error
}

// handOut brings the parts of the pools' buckets up to date. A replica plans by what the others held when it last posted,
// so if that has changed it plans again.
func (l *book) handOut(ctx context.Context, pools []*pool, now time.Time) {
	const attempts = 3
	for attempt := 0; attempt < attempts && len(pools) > 0; attempt++ {
		postings := l.plan(pools, now)
		for i := range postings {
			p := &postings[i]
			p.others, p.err = p.pool.holding.board.Sum(ctx, l.id, uint64(math.Ceil(p.number)), p.life)
			l.holding.Record(ctx, p.err)
		}
		if surprised := l.give(pools, postings, now); !surprised {
			return
		}
	}
}

// plan returns the holdings to post: those that are to grow, have shrunk much, or would expire.
func (l *book) plan(pools []*pool, now time.Time) (postings []posting) {
	l.mu.Lock()
	defer l.mu.Unlock()
	free := func(p *pool) float64 { return max(p.balance.Left-p.holding.others-p.holding.own, 0) }
	for _, p := range pools {
		p.countHolding(now)
		p.holding.room = free(p)
	}
	for _, b := range partakers(pools) {
		b.takeRoom(b.target())
	}
	for _, p := range pools {
		h := &p.holding
		wish := free(p) - h.room
		h.room = 0
		number := h.own + wish + h.charged
		switch {
		case p.failure != "":
		case wish == 0 && h.posted*7/8 <= number && number <= h.posted && !p.looksAgain(now):
		case len(postings) == postsAtOnce:
			p.due = time.Time{}
		default:
			if h.board == nil {
				h.board = l.boards("quota:" + base64.RawURLEncoding.EncodeToString(p.meter.Counter[:]))
			}
			postings = append(postings, posting{pool: p, number: number, life: h.life})
		}
	}
	return postings
}

// looksAgain reports whether to post a holding that has not changed: to keep it, or to see if the others have let go.
func (p *pool) looksAgain(now time.Time) bool {
	h := &p.holding
	blocked := h.wanted && p.balance.Left > h.own
	return blocked && h.pressed || (blocked || h.posted > 0) && now.Sub(h.postedAt) >= holdingEvery
}

// give changes the parts. It reports whether the other replicas held something else than was planned with.
func (l *book) give(pools []*pool, postings []posting, now time.Time) (surprised bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	alone := func(p *pool) float64 { // Without the board, each replica has what it last posted, and its share of what nobody held.
		h := &p.holding
		return h.posted + (p.balance.Left-h.others-h.posted)/float64(l.engine.Replicas()) - h.own
	}
	for _, p := range pools {
		p.countHolding(now)
		if p.failure == "" {
			continue
		}
		if now.Sub(p.holding.postedAt) > p.meter.Limit.Period() {
			p.holding.posted, p.holding.others = 0, 0
		}
		p.holding.room = alone(p)
	}
	for _, post := range postings {
		p, h := post.pool, &post.pool.holding
		if post.err != nil {
			h.room = alone(p)
			continue
		}
		surprised = surprised || h.others != float64(post.others)
		h.posted, h.postedAt, h.others = post.number, now, float64(post.others)
		h.room = min(p.balance.Left-h.others, h.posted-h.charged) - h.own
	}
	for _, b := range partakers(pools) {
		b.resize(now)
		b.lend(now)
	}
	for _, p := range pools {
		p.holding.room = 0
	}
	return surprised
}

func (p *pool) countHolding(now time.Time) {
	h := &p.holding
	h.own, h.wanted, h.pressed = p.owed(), false, false
	h.life = holdingEvery + roundEvery
	for c := range p.current() {
		if c.inParts() {
			h.own += c.held(now) * c.cost
			h.life = max(h.life, holdingEvery+roundEvery+c.bucket.dueWithin())
		}
	}
}

// partakers returns the buckets that get parts of the pools: first those with requests, and of them those that have waited longest.
func partakers(pools []*pool) (buckets []*bucket) {
	listed := map[*bucket]bool{}
	for _, p := range pools {
		for c := range p.current() {
			if b := c.bucket; c.inParts() && !b.deaf && !b.proxy.ended && !listed[b] {
				buckets, listed[b] = append(buckets, b), true
			}
		}
	}
	quiet := func(b *bucket) int {
		if b.part.recent > 0 {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(buckets, func(a, b *bucket) int {
		return cmp.Or(cmp.Compare(quiet(a), quiet(b)), a.part.givenAt.Compare(b.part.givenAt))
	})
	return buckets
}

// target is the part that the bucket should have.
func (b *bucket) target() float64 {
	const rounding = 1e-6
	least := math.Inf(1)
	for c := range b.smallClaims() {
		requests := math.Ceil(c.pool.parts.Of(b.part.recent*c.cost)/c.cost - rounding)
		requests = max(min(requests, math.Floor(c.left()/c.cost)), 0)
		if requests < least {
			least, b.part.meter = requests, c.meter
		}
	}
	return least
}

// takeRoom returns how many requests to add to the part, and takes them out of its pools' room.
func (b *bucket) takeRoom(target float64) (more float64) {
	const worthAdding = 1.09 // A lone bucket must get to hold [lendFrom] of its limit.
	has := b.part.size + b.part.recalled
	if target <= has*worthAdding {
		return 0
	}
	more = target - has
	for c := range b.smallClaims() {
		h := &c.pool.holding
		h.wanted, h.pressed = true, h.pressed || b.offered > 0 || b.interval == 0
		room := math.Floor(h.room / c.cost)
		if proxies := c.pool.all.Proxies(); b.interval == 0 && (proxies > 1 || h.others > 0) {
			room = math.Ceil(room / float64(max(proxies, 2)+1)) // It has shown no demand yet, and more may come like it.
		}
		more = max(min(more, room), 0)
	}
	for c := range b.smallClaims() {
		c.pool.holding.room -= more * c.cost
	}
	return more
}

func (b *bucket) resize(now time.Time) {
	const worthRecalling = 1.5
	p, target := &b.part, b.target()
	p.awaited = false
	tooMuch := p.size > target*worthRecalling
	for c := range b.smallClaims() {
		overdrawn := c.pool.holding.own+c.pool.holding.others > c.pool.balance.Left
		refills := c.lent() && !c.terms.Window // Its holding has what the counter is yet to regain.
		tooMuch = tooMuch || p.size > target && overdrawn && !refills
	}
	if tooMuch {
		p.size, p.recalled = target, p.recalled+p.size-target
		b.loan.callIn()
		return
	}
	more := b.takeRoom(target)
	if more == 0 {
		return
	}
	// A token bucket that has run dry stays so when it grows.
	dry := b.offered*min(now.Sub(p.givenAt), now.Sub(b.reportedAt)).Seconds() >= p.size
	if dry && more > p.size && !b.loan.runs() {
		p.size, p.recalled, p.refill = 0, p.recalled+p.size, true
	}
	p.size, p.givenAt = p.size+more, now
}
