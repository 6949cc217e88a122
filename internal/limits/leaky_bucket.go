package limits

import "math"

// leakyBucket hands out evenly spaced slots. A call takes as many as it costs, and fits if the first of them begins
// within the longest hold.
//
// The state is a token bucket's, in which the missing tokens are the slots that have not yet passed.
type leakyBucket struct{ tokenBucket }

func (leakyBucket) fits(s *State, t *Terms, now float64) bool {
	return t.Need <= t.Capacity && firstSlot(s, t)-now <= t.MaxHold
}

func (leakyBucket) spend(s *State, t *Terms, _ float64) { s.Used += t.Cost }

func (leakyBucket) capacity(l *Limit) uint64 {
	queued := math.Floor(float64(l.MaxWait)*float64(l.Amount)/float64(l.Period())) + 1
	return max(l.Amount, uint64(min(queued, MaxAmount)))
}

func (leakyBucket) left(s *State, t *Terms, now float64) float64 {
	return math.Floor(((now+t.MaxHold-s.At)*t.Amount+s.Extra)/t.Period) + 1 - s.Used
}

func (leakyBucket) fitsAt(s *State, t *Terms) float64 {
	if refilledAt(&State{}, t, t.ahead()) > t.MaxHold { // The call's own earlier descriptors fill the queue.
		return math.Inf(1)
	}
	return firstSlot(s, t) - t.MaxHold
}

func firstSlot(s *State, t *Terms) float64 { return refilledAt(s, t, s.Used+t.ahead()) }
