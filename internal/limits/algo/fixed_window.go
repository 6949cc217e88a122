package algo

// fixedWindow counts in windows that are aligned to the epoch or to a calendar.
//
// At is the end of the window and Used its count. Under [Terms.Retain], the one mark is the end and the count of the latest
// earlier window that was used. Without it a mark is left as it is.
type fixedWindow struct{}

func (fixedWindow) Advance(s *State, t *Terms, now float64) {
	if now < s.At {
		return
	}
	if t.Retain > 0 && s.Used > 0 {
		s.Marks = []Mark{{At: s.At, Total: s.Used}}
	}
	s.At, s.Used = t.WindowEnd(now), 0
}

// WindowEnd returns the end of the fixed window that holds an instant.
func (t *Terms) WindowEnd(at float64) float64 {
	for _, boundary := range t.Boundaries {
		if at < boundary {
			return boundary
		}
	}
	return windowStart(at, t.Period) + t.Period
}

func (w fixedWindow) Fits(s *State, t *Terms, now float64) bool { return w.Left(s, t, now) >= t.Need }

func (fixedWindow) Spend(s *State, _ *Terms, cost, _ float64) float64 {
	s.Used = min(s.Used+cost, MaxTotal)
	return s.At
}

func (w fixedWindow) Backdate(s *State, t *Terms, cost, at, now float64) float64 {
	end, kept := t.WindowEnd(at), s.Retained(t)
	switch {
	case end >= s.At:
		w.Spend(s, t, cost, now)
	case end == kept.At:
		s.Marks = []Mark{{At: end, Total: min(kept.Total+cost, MaxTotal)}}
	case end > kept.At && now < end+t.Retain:
		s.Marks = []Mark{{At: end, Total: cost}}
	}
	return 0
}

func (fixedWindow) GiveBack(s *State, t *Terms, cost, window float64) {
	if s.Used == MaxTotal { // It has lost count, so the cost may be one that it never recorded.
		return
	}
	if window == 0 || window == s.At {
		s.Used = max(s.Used-cost, 0)
	} else if kept := s.Retained(t); window == kept.At {
		s.Marks = []Mark{{At: window, Total: max(kept.Total-cost, 0)}}
	}
}

func (fixedWindow) ExpiresAt(s *State, t *Terms) float64 {
	if s.Used == 0 {
		return s.Retained(t).At + t.Retain
	}
	return s.At + t.Retain
}

// Retained returns the mark of a fixed window that retains its count, or else zero.
func (s *State) Retained(t *Terms) Mark {
	if t.Retain == 0 || len(s.Marks) == 0 {
		return Mark{}
	}
	return s.Marks[0]
}

func (fixedWindow) Left(s *State, t *Terms, _ float64) float64 { return t.Capacity - s.Used }

func (fixedWindow) FitsAt(s *State, _ *Terms) float64 { return s.At }

func (fixedWindow) ResetAt(s *State, _ *Terms) float64 { return s.At }
