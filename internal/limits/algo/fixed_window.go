package algo

// fixedWindow counts in windows that are aligned to the epoch or to a calendar.
//
// At is the end of the window and Used its count. Under [Terms.Retain], the marks hold the latest earlier window that was
// used, and the notes of [Billing]. Without it they are left as they are.
type fixedWindow struct{}

func (fixedWindow) Advance(s *State, t *Terms, now float64) {
	s.At = t.Moved(s.At)
	if now < s.At {
		return
	}
	if t.Retain > 0 {
		w := s.windows()
		if s.Used > 0 {
			w.retained, w.retainedNote = Mark{At: s.At, Total: s.Used}, w.runningNote
		}
		w.runningNote = nil
		s.Marks = w.marks()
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
	case end >= s.At, end > now: // The running window may end off the calendar.
		w.Spend(s, t, cost, now)
	case end == kept.At:
		s.retain(end, min(kept.Total+cost, MaxTotal))
	case end > kept.At && now < end+t.Retain:
		s.retain(end, cost)
	}
	return 0
}

func (fixedWindow) GiveBack(s *State, t *Terms, cost, window float64) {
	if s.Used == MaxTotal { // It has lost count, so the cost may be one that it never recorded.
		return
	}
	window = t.Moved(window)
	if window == 0 || window == s.At {
		s.Used = max(s.Used-cost, 0)
	} else if kept := s.Retained(t); window == kept.At {
		s.retain(window, max(kept.Total-cost, 0))
	}
}

func (fixedWindow) ExpiresAt(s *State, t *Terms) float64 {
	if s.Used == 0 {
		return s.Retained(t).At + t.Retain
	}
	return s.At + t.Retain
}

// retain sets the end and the count of the window that is retained.
func (s *State) retain(end, count float64) {
	w := s.windows()
	if end != w.retained.At {
		w.retainedNote = nil
	}
	w.retained = Mark{At: end, Total: count}
	s.Marks = w.marks()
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
