package limits

import "math"

// slidingCounter counts this window in full, and the one before by the part of it that is still in view.
//
// At is the start of this window, Used its count, and Extra the count of the one before.
type slidingCounter struct{}

func (slidingCounter) advance(s *State, t *Terms, now float64) {
	start := windowStart(now, t.Period)
	switch {
	case start == s.At+t.Period:
		s.At, s.Used, s.Extra = start, 0, s.Used
	case start > s.At:
		s.At, s.Used, s.Extra = start, 0, 0
	}
}

func (c slidingCounter) fits(s *State, t *Terms, now float64) bool {
	return c.left(s, t, now) >= t.Need
}

func (slidingCounter) spend(s *State, t *Terms, now float64) {
	s.Used = max(s.Used, min(s.Used+t.Cost, 2*t.Capacity-inView(s, t, now)))
}

func (slidingCounter) refund(s *State, t *Terms) {
	switch t.Mark {
	case 0, s.At:
		s.Used, s.Extra = max(s.Used-t.Cost, 0), max(s.Extra-max(t.Cost-s.Used, 0), 0)
	case s.At - t.Period:
		s.Extra = max(s.Extra-t.Cost, 0)
	}
}

func (slidingCounter) capacity(l *Limit) uint64 { return l.Amount }

func (slidingCounter) left(s *State, t *Terms, now float64) float64 {
	return t.Capacity - s.Used - inView(s, t, now)
}

func (slidingCounter) fitsAt(s *State, t *Terms) float64 {
	spare := t.Capacity - t.Need
	if s.Used <= spare {
		return s.At + t.Period - math.Floor((spare-s.Used)*t.Period/s.Extra)
	}
	return s.At + 2*t.Period - math.Floor(spare*t.Period/s.Used)
}

func (slidingCounter) resetAt(s *State, t *Terms) float64 {
	switch {
	case s.Used > 0:
		return s.At + 2*t.Period
	case s.Extra > 0:
		return s.At + t.Period
	default:
		return 0
	}
}

// inView is what still counts of the window before, rounded up.
func inView(s *State, t *Terms, now float64) float64 {
	return math.Ceil(float64(s.Extra*min(s.At+t.Period-now, t.Period)) / t.Period)
}
