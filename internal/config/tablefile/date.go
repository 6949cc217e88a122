package tablefile

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"envoy-rls/internal/limits/table"
)

// dateLayouts are the forms of a day. Where two of them read one text differently, it is refused.
var dateLayouts = []string{
	"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2.1.2006", "2.1.06",
	"2/1/2006", "1/2/2006", "2-1-2006", "1-2-2006",
	"2/1/06", "1/2/06", "06/1/2", "2-1-06", "1-2-06", "06-1-2",
	"2-Jan-2006", "2-Jan-06", "2 Jan 2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "January 2 2006",
}

// clockLayouts are the forms of a time of day, each with the ways to write its zone. Fractions of a second need none.
var clockLayouts = func() (layouts []string) {
	for _, clock := range []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM"} {
		for _, zone := range []string{"", "Z07:00", "Z07", "Z0700", " Z07:00", " Z0700", " UTC", " GMT"} {
			layouts = append(layouts, clock+zone)
		}
	}
	return layouts
}()

var (
	serialDate = regexp.MustCompile(`^\d{5}([.,]\d+)?$`)
	unixTime   = regexp.MustCompile(`^\d{10}(\d{3})?$`) // in seconds or milliseconds

	errNoDate    = errors.New("is no date that can be read without guessing; write it as 2027-06-30 or 2027-06-30T12:00:00Z")
	errAmbiguous = errors.New("is no date that can be read without guessing which number is the day; write it as 2027-06-30")
	errSerial    = errors.New("is a spreadsheet's count of days; format the column as dates, such as 2027-06-30, and export it again")
	errLongAgo   = errors.New("is too long ago to be meant; where there is no date, leave the cell empty")
)

// ParseStarts reads a date, perhaps with a time. Unless it names a zone, it is by the clocks of each limit's time_zone.
func ParseStarts(text string) (table.Starts, error) {
	at, err := parseExpiry(text)
	_, clock := cutClock(text)
	return table.Starts{At: at.Truncate(time.Second), Instant: unixTime.MatchString(text) || strings.ContainsAny(clock, zoneMarks)}, err
}

// zoneMarks are characters that each way to write a zone has, and no time of day.
const zoneMarks = "+-ZzTt"

// parseExpiry takes a time without a zone to be in UTC, and a date to mean its start.
func parseExpiry(text string) (time.Time, error) {
	t, err := parseInstant(text)
	if err == nil && t.Unix() <= 0 { // Exports write 0001-01-01 and 1970-01-01 where they have no date.
		return time.Time{}, errLongAgo
	}
	return t.UTC(), err
}

func parseInstant(text string) (time.Time, error) {
	if unixTime.MatchString(text) {
		millis, err := strconv.ParseInt((text + "000")[:13], 10, 64)
		return time.UnixMilli(millis), err
	}
	date, clock := cutClock(text)
	day, err := parseDay(date)
	if err != nil || clock == "" {
		return day, err
	}
	clock = strings.ToUpper(strings.ReplaceAll(clock, "\u202f", " ")) // Recent systems put a narrow space before AM.
	for _, layout := range clockLayouts {
		if t, err := time.Parse(layout, clock); err == nil {
			return time.Date(day.Year(), day.Month(), day.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), t.Location()), nil
		}
	}
	return time.Time{}, errNoDate
}

// cutClock parts a date from the time of day, which starts with the hour before the first colon.
func cutClock(text string) (date, clock string) {
	beforeColon, _, found := strings.Cut(text, ":")
	if !found {
		return text, ""
	}
	date = strings.TrimRight(beforeColon, "0123456789")
	return strings.TrimRight(date, "T ,"), text[len(date):]
}

func parseDay(text string) (time.Time, error) {
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return day, nil
	}
	var readings []time.Time
	for _, layout := range dateLayouts {
		if day, err := time.Parse(layout, text); err == nil {
			readings = append(readings, day)
		}
	}
	switch readings = slices.CompactFunc(readings, time.Time.Equal); {
	case len(readings) == 1:
		return readings[0], nil
	case len(readings) > 1:
		return time.Time{}, errAmbiguous
	case serialDate.MatchString(text):
		return time.Time{}, errSerial
	}
	return time.Time{}, errNoDate
}
