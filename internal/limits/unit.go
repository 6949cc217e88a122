package limits

import "time"

// Unit is what a limit's period is counted in. The numbers are those of Envoy's API, which are not in order of length.
type Unit uint8

// The units. Zero is none.
const (
	Second Unit = iota + 1
	Minute
	Hour
	Day
	Month
	Year
	Week
)

// Units lists the units, shortest first.
var Units = []Unit{Second, Minute, Hour, Day, Week, Month, Year}

const day = 24 * time.Hour

var units = [...]struct {
	name   string
	length time.Duration
}{
	Second: {"second", time.Second},
	Minute: {"minute", time.Minute},
	Hour:   {"hour", time.Hour},
	Day:    {"day", day},
	Week:   {"week", 7 * day},
	Month:  {"month", 30 * day},
	Year:   {"year", 365 * day},
}

// UnitNumbered returns the unit that has this number in Envoy's API, or zero if none has.
func UnitNumbered(number int32) Unit {
	if number < 0 || int(number) >= len(units) {
		return 0
	}
	return Unit(number)
}

func (u Unit) String() string { return units[u].name }

// Length is the unit's length where no calendar applies.
func (u Unit) Length() time.Duration { return units[u].length }

func (u Unit) inMonths() bool { return u == Month || u == Year }

// OnCalendar reports whether windows of this unit can follow a time zone.
func (u Unit) OnCalendar() bool { return u.Length() >= day }
