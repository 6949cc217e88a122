package algo

import (
	"math"
	"slices"
	"sort"
)

// slidingCounter counts this window in full, and the one before by the part of it that is still in view.
//
// At is the start of this window, Used its count, and Extra the count of the one before.
//
// The part in view is the lesser of two figures. One assumes that the window's calls were evenly spread. Alone, it
// would refuse a client who keeps to the limit and happened to call early in that window. The other comes from Marks,
// and leaves out every call that may be a whole period old, so it is never more than the truth.
//
// A mark stands for a group of calls: it has the time of the first, and the window's count after the last. A call joins
// the latest group unless that began a tenth of a period ago, so there are about a dozen marks whatever the amount.
// A cost's window is named by the time of its call, which gives its group too.
type slidingCounter struct{}

const marksPerPeriod = 10

func (slidingCounter) Advance(s *State, t *Terms, now float64) {
	start := windowStart(now, t.Period)
	switch {
	case start == s.At+t.Period:
		s.At, s.Used, s.Extra = start, 0, s.Used
	case start > s.At:
		s.At, s.Used, s.Extra, s.Marks = start, 0, 0, nil
	}
	for len(s.Marks) > 1 && s.Marks[1].At+t.Period <= now { // The last mark to leave the view holds the total that has.
		s.Marks = s.Marks[1:]
	}
}

func (c slidingCounter) Fits(s *State, t *Terms, now float64) bool {
	return c.Left(s, t, now) >= t.Need
}

func (slidingCounter) Spend(s *State, t *Terms, cost, now float64) float64 {
	before := s.Used
	s.Used = max(s.Used, min(s.Used+cost, 2*t.Capacity-inView(s, t, now)))

	mark, kept, marked := Mark{max(now, s.At), s.Used}, len(s.Marks), 0.0
	if kept > 0 && s.Marks[kept-1].At >= s.At {
		last := s.Marks[kept-1]
		marked = last.Total
		if inGroup(last, mark.At, t) {
			mark.At, kept = last.At, kept-1
		}
	}
	if marked == before { // Otherwise the window was begun without marks.
		s.Marks = append(s.Marks[:kept:kept], mark)
	}
	return max(now, s.At)
}

// inGroup reports whether a call at that instant is not too late for a mark's group.
func inGroup(m Mark, at float64, t *Terms) bool { return float64((at-m.At)*marksPerPeriod) < t.Period }

// TenthStart returns the start of the tenth of an aligned window that holds an instant.
func (t *Terms) TenthStart(at float64) float64 { return windowStart(at, t.Period/marksPerPeriod) }

func (slidingCounter) Backdate(s *State, t *Terms, cost, at, now float64) float64 {
	if at+t.Period <= max(now, s.At) {
		return 0
	}
	recorded := min(cost, max(2*t.Capacity-s.Used-inView(s, t, now), 0))
	start := windowStart(at, t.Period)
	if start == s.At {
		s.Used += recorded
	} else {
		s.Extra += recorded
	}

	// The cost joins the group that it falls in, or else begins one, and counts in the window's later totals too.
	marks := slices.Clone(s.Marks)
	next := sort.Search(len(marks), func(i int) bool { return marks[i].At > at })
	own := Mark{At: t.TenthStart(at)}
	if next > 0 && marks[next-1].At >= start {
		own.Total = marks[next-1].Total
		if inGroup(marks[next-1], at, t) {
			next--
			own = marks[next]
			marks = slices.Delete(marks, next, next+1)
		}
	}
	s.Marks = slices.Insert(marks, next, own)
	for i := next; i < len(s.Marks) && s.Marks[i].At < start+t.Period; i++ {
		s.Marks[i].Total += recorded
	}
	return cost - recorded
}

func (slidingCounter) GiveBack(s *State, t *Terms, cost, window float64) {
	start := windowStart(window, t.Period)
	switch {
	case window == 0, start == s.At:
		s.Used, s.Extra = max(s.Used-cost, 0), max(s.Extra-max(cost-s.Used, 0), 0)
	case start == s.At-t.Period:
		s.Extra = max(s.Extra-cost, 0)
	}
	s.Marks = slices.Clone(s.Marks)
	for i, m := range s.Marks {
		if window != 0 && m.At >= start && m.At < start+t.Period && inGroup(m, window, t) {
			m.Total = max(m.Total-cost, 0) // The call's own group, and those after it.
		}
		if m.At >= s.At {
			s.Marks[i].Total = min(m.Total, s.Used)
		} else {
			s.Marks[i].Total = min(m.Total, s.Extra)
		}
	}
	if n := len(s.Marks); n > 0 && s.Marks[n-1].At >= s.At { // A group that has lost all its calls takes no later ones.
		if n > 1 && s.Marks[n-2].At >= s.At && s.Marks[n-2].Total == s.Used || s.Used == 0 {
			s.Marks = s.Marks[:n-1]
		}
	}
}

func (slidingCounter) ExpiresAt(s *State, t *Terms) float64 {
	switch {
	case s.Used > 0:
		return s.At + 2*t.Period
	case s.Extra > 0:
		return s.At + t.Period
	default:
		return 0
	}
}

func (slidingCounter) Left(s *State, t *Terms, now float64) float64 {
	return t.Capacity - s.Used - inView(s, t, now)
}

func (slidingCounter) FitsAt(s *State, t *Terms) float64 { return fallsToAt(s, t, t.Capacity-t.Need) }

func (slidingCounter) ResetAt(s *State, t *Terms) float64 {
	if s.Used == 0 && s.Extra == 0 {
		return 0
	}
	return fallsToAt(s, t, 0)
}

// inView is what still counts of the window before.
func inView(s *State, t *Terms, now float64) float64 {
	if s.Extra == 0 {
		return 0
	}
	gone := 0.0
	for _, m := range marksOf(s, t, s.At-t.Period, s.Extra) {
		if m.At+t.Period <= now {
			gone = m.Total
		}
	}
	return min(math.Ceil(float64(s.Extra*min(s.At+t.Period-now, t.Period))/t.Period), s.Extra-gone)
}

// fallsToAt is when the usage in view will have fallen to a level that it is above.
func fallsToAt(s *State, t *Terms, level float64) float64 {
	start, count := s.At, s.Used
	if s.Used <= level {
		start, count, level = s.At-t.Period, s.Extra, level-s.Used
	}
	at := start + 2*t.Period - math.Floor(level*t.Period/count)
	for _, m := range marksOf(s, t, start, count) {
		if count-m.Total <= level {
			return min(at, m.At+t.Period)
		}
	}
	return at
}

// marksOf returns the marks of a window, if they account for its whole count. A window in debt has none: its client
// did not keep to the limit, and pays the debt off evenly.
func marksOf(s *State, t *Terms, start, count float64) []Mark {
	marks := s.Marks
	for len(marks) > 0 && marks[0].At < start {
		marks = marks[1:]
	}
	for len(marks) > 0 && marks[len(marks)-1].At >= start+t.Period {
		marks = marks[:len(marks)-1]
	}
	if len(marks) == 0 || marks[len(marks)-1].Total != count || count > t.Capacity {
		return nil
	}
	return marks
}
