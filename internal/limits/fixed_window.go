package limits

// fixedWindow counts in windows that are aligned to the epoch or to a calendar.
//
// At is the end of the window and Used its count.
type fixedWindow struct{}

func (fixedWindow) advance(s *State, t *Terms, now float64) {
	if now < s.At {
		return
	}
	s.Used = 0
	for _, boundary := range t.Boundaries {
		if now < boundary {
			s.At = boundary
			return
		}
	}
	s.At = windowStart(now, t.Period) + t.Period
}

func (w fixedWindow) fits(s *State, t *Terms, now float64) bool { return w.left(s, t, now) >= t.Need }

func (fixedWindow) spend(s *State, t *Terms, _ float64) { s.Used = min(s.Used+t.Cost, maxCost) }

func (fixedWindow) refund(s *State, t *Terms) {
	if t.Mark == 0 || t.Mark == s.At {
		s.Used = max(s.Used-t.Cost, 0)
	}
}

func (fixedWindow) capacity(l *Limit) uint64 { return l.Amount }

func (fixedWindow) left(s *State, t *Terms, _ float64) float64 { return t.Capacity - s.Used }

func (fixedWindow) fitsAt(s *State, _ *Terms) float64 { return s.At }

func (fixedWindow) resetAt(s *State, _ *Terms) float64 { return s.At }
