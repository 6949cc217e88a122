package engine

import (
	"math"
	"time"

	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

// Shares counts this replica's part of each limit while the store cannot answer. It never fails.
type Shares interface {
	store.Store
	// DoFrom is Do, in one step. A counter that was not last begun from bases[i] is shown to start, with the time of its last
	// change, and begins anew from the state that it gives, if it gives one.
	DoFrom(r store.Request, bases []uint64, start func(i int, old store.State, changedAt float64) (store.State, bool), results []store.Result)
}

// deliveryTime is how long after an outage the store may still lack what other replicas admitted in it.
const deliveryTime = 15 * time.Second

// askShares decides, in the light of all the rest, the operations that fall to this replica's shares.
//
// A share starts from the counter's last state, and again whenever a newer one has been heard. So what is spent stays spent,
// and a store that comes and goes refills nothing.
func (c *coordinator) askShares() {
	now, replicas := store.Instant(c.now), c.Replicas()
	c.lasts, c.bases = c.lasts[:0], c.bases[:0]
	for i := range c.plan {
		if c.results[i].from == awaitingShare {
			last := c.last.of(c.plan[i].Counter)
			c.lasts, c.bases = append(c.lasts, last), append(c.bases, last.sequence)
			c.queue(i, askOfShare(&c.plan[i].Op, &last, replicas, now))
		}
	}
	if len(c.sent) == 0 {
		return
	}
	start := func(n int, old store.State, changedAt float64) (store.State, bool) {
		anew := c.opening(&c.plan[c.sent[n]].Op, &c.ops[n].Terms, &c.lasts[n], replicas, now)
		// So soon after an outage, what the others have drawn on their shares would come back as this one's.
		recent := changedAt != 0 && c.lasts[n].heardAt-changedAt < store.Micros(deliveryTime)
		return anew, !recent || !hasLess(old, anew, &c.ops[n], now)
	}
	c.options.Fallback.DoFrom(c.request(c.tally(false), false), c.bases, start, c.replies)
	for n, i := range c.sent {
		r := &c.results[i]
		c.replies[n].Err = r.Err
		r.Result, r.from, r.capacity = c.replies[n], fromShare, c.ops[n].Capacity
		if c.plan[i].Algorithm.Traits().Places {
			c.afterPlaces(&c.plan[i], r, replicas)
		}
	}
	c.sent = c.sent[:0]
}

// hasLess reports whether one state of a share has less left than another, and no less of a cooldown.
func hasLess(s, other store.State, op *store.Op, now float64) bool {
	return leftOf(s.State, op, now) < leftOf(other.State, op, now) && s.CooldownEnd >= other.CooldownEnd
}

// shareOf cuts an operation down to one replica's part of its limit, whose refusals start no cooldown.
func shareOf(op store.Op, replicas int) store.Op {
	op.Retain, op.NoOffence = 0, true
	if op.Algorithm.Traits().Places {
		return op
	}
	op.Amount, op.Capacity = divide(op.Amount, replicas), divide(op.Capacity, replicas)
	if op.Request != 0 && !op.Kind.Settles() && !op.Algorithm.Traits().DeepDebt {
		op.Cost = min(op.Cost, 2*op.Capacity) // Debt stops there, and the settle must not give back more than was recorded.
	}
	return op
}

func divide(amount float64, replicas int) float64 { return math.Ceil(amount / float64(replicas)) }

// askOfShare is shareOf for a call. A share that has not been drawn on accepts one request as large as all that was left, or
// else no replica could ever accept it. The share of a cap is the places that this replica has seen come free.
func askOfShare(whole *store.Op, last *lastState, replicas int, now float64) store.Op {
	op := shareOf(*whole, replicas)
	if op.Algorithm.Traits().Places {
		if now < last.heardAt+op.Lease { // After that, the places that were taken have all come free.
			op.Capacity = max(op.Capacity-last.Used+last.freed(), 0)
		}
	} else if left := min(last.left(whole, now), whole.Capacity); op.Need <= left {
		op.Need = min(op.Need, divide(left, replicas))
	} else if op.Need <= whole.Capacity {
		op.Need = min(op.Need, op.Capacity)
	}
	return op
}

// opening returns the state that a share starts from: its part of what was left, less this replica's undelivered usage.
func (e *Engine) opening(whole *store.Op, terms *algo.Terms, last *lastState, replicas int, now float64) store.State {
	s := store.State{CooldownEnd: last.cooldownEnd}
	if whole.Algorithm.Traits().Places {
		return s
	}
	if last.sequence != 0 {
		s.State = partOf(advanced(last.State, whole, now), &whole.Terms, terms, replicas, now)
	}
	e.ledger.Undelivered(whole, func(cost, at float64) {
		usage, arithmetic := s.State, whole.Algorithm.Arithmetic()
		arithmetic.Advance(&usage, terms, now)
		arithmetic.Backdate(&usage, terms, cost, min(at, now), now)
		s.State = usage
	})
	return s
}

// partOf returns a usage that leaves a share one replica's part of what the whole counter has left.
func partOf(usage algo.State, whole, share *algo.Terms, replicas int, now float64) algo.State {
	arithmetic := whole.Algorithm.Arithmetic()
	left := divide(arithmetic.Left(&usage, whole, now), replicas)
	part := scaled(usage, whole.Algorithm.Traits(), share.Capacity, whole.Capacity)
	if excess := arithmetic.Left(&part, share, now) - left; excess > 0 {
		arithmetic.Spend(&part, share, excess, now)
	}
	return part
}

// scaled multiplies each count of a state by part/whole, and rounds it down.
func scaled(s algo.State, traits algo.Traits, part, whole float64) algo.State {
	scale := func(count float64) float64 { return math.Floor(count * part / whole) }
	var gone float64 // A log's totals go on from entries that have left it.
	if traits.Logs && len(s.Marks) > 0 {
		gone = s.Marks[len(s.Marks)-1].Total - s.Used
	}
	out := algo.State{At: s.At, Used: scale(s.Used), Extra: scale(s.Extra)}
	if traits.Refills && out.Used == 0 {
		out.Extra = 0
	}
	for _, m := range s.Marks {
		if traits.Slides {
			out.Marks = append(out.Marks, algo.Mark{At: m.At, Total: scale(m.Total - gone)})
		}
	}
	return out
}

// afterPlaces completes the result of a cap's share, and counts a place as free whose request was admitted by the store.
//
// Envoy settles refused requests too, unless they go by receipt. One that another replica has refused would look like one
// that ran, and a flood would then free its own places.
func (c *coordinator) afterPlaces(p *Planned, r *result, replicas int) {
	r.capacity = p.Capacity
	if r.Wait == store.Never {
		r.Wait = placeWait
	}
	if r.Unmatched && (p.Unique || replicas == 1) {
		c.last.free(p.Counter)
	}
}
