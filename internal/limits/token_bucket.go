package limits

import (
	"cmp"
	"math"
)

// tokenBucket starts full and refills continuously.
//
// At is the time of the last refill and Used the whole tokens missing then. Extra is the progress toward the next token,
// as time multiplied by the amount, so that a token is one period of it and no fraction is ever rounded away.
type tokenBucket struct{}

func (tokenBucket) advance(s *State, t *Terms, now float64) {
	if now <= s.At {
		return
	}
	credit := s.Extra + float64((now-s.At)*t.Amount)
	tokens := math.Floor(credit / t.Period)
	if tokens >= s.Used {
		s.Used, s.Extra = 0, 0
	} else {
		s.Used, s.Extra = s.Used-tokens, max(credit-float64(tokens*t.Period), 0)
	}
	s.At = now
}

func (b tokenBucket) fits(s *State, t *Terms, now float64) bool { return b.left(s, t, now) >= t.Need }

func (tokenBucket) spend(s *State, t *Terms, _ float64) {
	s.Used = max(s.Used, min(s.Used+t.Cost, 2*t.Capacity))
}

func (tokenBucket) refund(s *State, t *Terms) {
	if s.Used > t.Cost {
		s.Used -= t.Cost
	} else {
		s.Used, s.Extra = 0, 0
	}
}

func (tokenBucket) capacity(l *Limit) uint64 { return cmp.Or(l.Burst, l.Amount) }

func (tokenBucket) left(s *State, t *Terms, _ float64) float64 { return t.Capacity - s.Used }

func (tokenBucket) fitsAt(s *State, t *Terms) float64 {
	return refilledAt(s, t, s.Used+t.Need-t.Capacity)
}

func (tokenBucket) resetAt(s *State, t *Terms) float64 { return refilledAt(s, t, s.Used) }

// refilledAt is when this many more tokens will have come.
func refilledAt(s *State, t *Terms, tokens float64) float64 {
	return s.At + math.Ceil((float64(tokens*t.Period)-s.Extra)/t.Amount)
}
