package limits

import "time"

// Boundaries returns the start of the calendar window that holds now, and the next two starts, in microseconds since the
// epoch. With these a store whose clock is within a whole window of ours can pick the right one. The limit must have a
// zone.
func (l *Limit) Boundaries(now time.Time) (starts [3]float64) {
	start := l.calendar(now)
	first := 0
	if !l.own().starts.IsZero() && firstMoment(start(0), l.Zone).After(now) {
		first = -1
	}
	for n := range starts {
		starts[n] = float64(firstMoment(start(first+n), l.Zone).UnixMicro())
	}
	return starts
}

// calendar returns what the zone's clocks show at the start of the nth window from now, as a time in UTC. Under a row's starts,
// window 0 may begin later in this month.
func (l *Limit) calendar(now time.Time) func(n int) time.Time {
	year, month, date := now.In(l.Zone).Date()
	count := int(max(l.Multiplier, 1))
	if !l.Unit.inMonths() {
		days, shift := int(time.Date(year, month, date, 0, 0, 0, 0, time.UTC).Unix()/int64(day/time.Second)), 0
		if l.Unit == Week {
			count, shift = 7*count, 3 // The epoch was a Thursday.
		}
		return func(n int) time.Time { return epoch.AddDate(0, 0, ((days+shift)/count+n)*count-shift) }
	}
	if l.Unit == Year {
		count *= 12
	}
	origin := epoch
	if !l.own().starts.IsZero() {
		origin = l.own().starts.On(l.Zone)
	}
	months := (year-origin.Year())*12 + int(month-origin.Month())
	months -= (months%count + count) % count
	if origin.Equal(epoch) { // It saves taking dates apart, and most monthly limits come here on every call.
		return func(n int) time.Time {
			return time.Date(1970, time.January+time.Month(months+n*count), 1, 0, 0, 0, 0, time.UTC)
		}
	}
	return func(n int) time.Time { return addMonths(origin, months+n*count) }
}

var epoch = time.Unix(0, 0).UTC()

// addMonths keeps the day of the month, or takes the last day of a month that is too short.
func addMonths(t time.Time, months int) time.Time {
	later := t.AddDate(0, months, 0)
	if later.Day() != t.Day() {
		return later.AddDate(0, 0, -later.Day())
	}
	return later
}

// firstMoment returns when a zone's clocks first show a time, or jump past it. That is not what time.Date gives where daylight
// saving skips or repeats it.
func firstMoment(shown time.Time, zone *time.Location) time.Time {
	if zone == time.UTC {
		return shown
	}
	t := time.Date(shown.Year(), shown.Month(), shown.Day(), shown.Hour(), shown.Minute(), shown.Second(), 0, zone)
	since, until := t.ZoneBounds()
	switch miss := t.Add(offsetAt(t)).Sub(shown); {
	case miss < 0:
		return until
	case miss > 0:
		return since
	case since.IsZero():
		return t
	}
	if earlier := shown.Add(-offsetAt(since.Add(-time.Second))); earlier.Before(since) {
		return earlier
	}
	return t
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// WindowUntil returns the bounds of the limit's fixed window that ends at an instant, in microseconds since the epoch.
func (l *Limit) WindowUntil(instant float64) (start, end time.Time) {
	end = time.UnixMicro(int64(instant)).UTC()
	if l.Zone == nil {
		return end.Add(-l.Period()), end
	}
	return time.UnixMicro(int64(l.Boundaries(end.Add(-time.Microsecond))[0])).UTC(), end
}
