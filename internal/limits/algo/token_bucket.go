package algo

import "math"

// tokenBucket starts full and refills continuously.
//
// At is the time of the last refill and Used the whole tokens missing then. Extra is the progress toward the next token,
// as time multiplied by the amount, so that a token is one period of it and no fraction is ever rounded away.
//
// The refill returns tokens in the order in which they were taken. So a cost's window ends when the bucket, as the cost
// left it, would be full, and only what the refill has not yet returned can be given back.
type tokenBucket struct{}

func (tokenBucket) Advance(s *State, t *Terms, now float64) {
	if now > s.At {
		refill(s, t, now-s.At)
		s.At = now
	}
}

// refill adds the tokens that come in so much time.
func refill(s *State, t *Terms, elapsed float64) {
	credit := s.Extra + float64(elapsed*t.Amount)
	tokens := math.Floor(credit / t.Period)
	if tokens >= s.Used {
		s.Used, s.Extra = 0, 0
	} else {
		s.Used, s.Extra = s.Used-tokens, max(credit-float64(tokens*t.Period), 0)
	}
}

func (b tokenBucket) Fits(s *State, t *Terms, now float64) bool { return b.Left(s, t, now) >= t.Need }

func (b tokenBucket) Spend(s *State, t *Terms, cost, _ float64) float64 {
	s.Used = max(s.Used, min(s.Used+cost, 2*t.Capacity))
	return b.ResetAt(s, t)
}

// Backdate lets the cost drain as if it had had the whole refill to itself.
func (tokenBucket) Backdate(s *State, t *Terms, cost, at, _ float64) float64 {
	elapsed := max(s.At-at, 0)
	if float64(elapsed*t.Amount) >= float64(cost*t.Period) {
		return 0
	}
	most := max(s.Used, 2*t.Capacity)
	s.Used += cost
	refill(s, t, elapsed)
	unrecorded := max(s.Used-most, 0)
	s.Used -= unrecorded
	return unrecorded
}

func (tokenBucket) GiveBack(s *State, t *Terms, cost, window float64) {
	switch rest := max(window-s.At, 0); {
	case window != 0 && float64(rest*t.Amount) < float64(cost*t.Period):
		refill(s, t, rest)
	case s.Used > cost:
		s.Used -= cost
	default:
		s.Used, s.Extra = 0, 0
	}
}

func (b tokenBucket) ExpiresAt(s *State, t *Terms) float64 { return b.ResetAt(s, t) }

func (tokenBucket) Left(s *State, t *Terms, _ float64) float64 { return t.Capacity - s.Used }

func (tokenBucket) FitsAt(s *State, t *Terms) float64 {
	return refilledAt(s, t, s.Used+t.Need-t.Capacity)
}

func (tokenBucket) ResetAt(s *State, t *Terms) float64 { return refilledAt(s, t, s.Used) }

// refilledAt is when this many more tokens will have come.
func refilledAt(s *State, t *Terms, tokens float64) float64 {
	return s.At + math.Ceil((float64(tokens*t.Period)-s.Extra)/t.Amount)
}
