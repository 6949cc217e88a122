package algo

import (
	"slices"
	"sort"
)

// slidingLog remembers when each unit was spent, so no span of one period ever holds more than the amount.
//
// Marks has one for each spending that is still in view, and Used is their sum. At is the latest time seen, which is what
// new ones are stamped with.
type slidingLog struct{}

func (slidingLog) Advance(s *State, t *Terms, now float64) {
	s.At = max(s.At, now)
	if gone := sort.Search(len(s.Marks), func(i int) bool { return s.Marks[i].At > s.At-t.Period }); gone > 0 {
		s.Used, s.Marks = total(s)-s.Marks[gone-1].Total, s.Marks[gone:]
	}
}

func (l slidingLog) Fits(s *State, t *Terms, now float64) bool { return l.Left(s, t, now) >= t.Need }

func (slidingLog) Spend(s *State, t *Terms, cost, _ float64) float64 {
	if cost = min(cost, 2*t.Capacity-s.Used); cost > 0 {
		s.Used, s.Marks = s.Used+cost, append(s.Marks, Mark{s.At, total(s) + cost})
	}
	return s.At
}

func (slidingLog) Backdate(s *State, t *Terms, cost, at, _ float64) float64 {
	cost = min(cost, 2*t.Capacity-s.Used)
	if cost <= 0 || at <= s.At-t.Period {
		return 0
	}
	next := sort.Search(len(s.Marks), func(i int) bool { return s.Marks[i].At > at })
	own := Mark{At: at, Total: total(s) - s.Used}
	if next > 0 {
		own.Total = s.Marks[next-1].Total
	}
	s.Marks = slices.Insert(slices.Clone(s.Marks), next, own)
	for i := next; i < len(s.Marks); i++ {
		s.Marks[i].Total += cost
	}
	s.Used += cost
	return 0
}

// GiveBack removes units from the window's time on, oldest first.
func (slidingLog) GiveBack(s *State, t *Terms, cost, window float64) {
	if window <= s.At-t.Period {
		return
	}
	kept, before, given := make([]Mark, 0, len(s.Marks)), total(s)-s.Used, 0.0
	for _, m := range s.Marks {
		spent, back := m.Total-before, 0.0
		if m.At >= window {
			back = min(spent, cost-given)
		}
		if before, given = m.Total, given+back; back < spent {
			kept = append(kept, Mark{m.At, m.Total - given})
		}
	}
	s.Used, s.Marks = s.Used-given, slices.Clip(kept)
}

func (l slidingLog) ExpiresAt(s *State, t *Terms) float64 { return l.ResetAt(s, t) }

func (slidingLog) Left(s *State, t *Terms, _ float64) float64 { return t.Capacity - s.Used }

func (slidingLog) FitsAt(s *State, t *Terms) float64 {
	lastToGo := total(s) - (t.Capacity - t.Need)
	return s.Marks[sort.Search(len(s.Marks), func(i int) bool { return s.Marks[i].Total >= lastToGo })].At + t.Period
}

func (slidingLog) ResetAt(s *State, t *Terms) float64 {
	if len(s.Marks) == 0 {
		return 0
	}
	return s.Marks[len(s.Marks)-1].At + t.Period
}

func total(s *State) float64 {
	if len(s.Marks) == 0 {
		return 0
	}
	return s.Marks[len(s.Marks)-1].Total
}
