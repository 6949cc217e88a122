package engine

import (
	"sync"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// distrustFor is how long after it has room again a counter that was refusing is still expected to. A flood through
// other replicas is waiting for that room too.
const distrustFor = 50 * time.Millisecond

// stakes is what has been charged on a guess, and not yet answered.
type stakes struct {
	mu        sync.Mutex
	byCounter map[limits.CounterID]float64
}

// bet guesses, from the last states of its counters, whether a call that spans servers will pass. If so they are all charged
// at once, which saves a round trip, and the caller must withdraw the stakes afterwards.
//
// A wrong guess charges a refused call until that is undone, and a client who is within its limit must not be refused
// for it. So a counter that is refusing is never trusted, and the guesses in flight on any counter stay within a part of
// what it has left.
func (c *coordinator) bet() bool {
	c.stakes.mu.Lock()
	defer c.stakes.mu.Unlock()
	for i := range c.plan {
		p := &c.plan[i]
		if p.repeats { // Undoing one would leave the other's result wrong.
			return false
		}
		if p.Offline || !p.Kind.NeedsRoom() || p.Role == store.Advisory {
			continue
		}
		left, rivals := c.expectedLeft(&p.Op), c.stakes.byCounter[p.Counter]
		if p.Need > left || rivals > 0 && rivals+p.Need > left/float64(max(c.Replicas(), 2)) {
			return false
		}
	}
	c.stakes.add(c.plan, 1)
	return true
}

func (c *coordinator) expectedLeft(op *store.Op) float64 {
	last, now := c.last.of(op.Counter), c.last.storeTime(c.now)
	if last.refusing {
		now -= store.Micros(distrustFor)
	}
	if op.Cooldown > 0 && now < last.cooldownEnd {
		return 0
	}
	return last.left(op, now)
}

func (s *stakes) withdraw(plan Plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(plan, -1)
}

func (s *stakes) add(plan Plan, sign float64) {
	if s.byCounter == nil {
		s.byCounter = map[limits.CounterID]float64{}
	}
	for i := range plan {
		if p := &plan[i]; p.Cost > 0 && p.Cost <= p.Capacity {
			s.byCounter[p.Counter] += sign * p.Cost
			if s.byCounter[p.Counter] == 0 {
				delete(s.byCounter, p.Counter)
			}
		}
	}
}
