package limits

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits/table"
)

func parseTime(t *testing.T, text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	require.NoError(t, err)
	return at
}

func TestCalendarWindows(t *testing.T) {
	for _, c := range []struct {
		why, zone       string
		rate            Rate
		now, start, end string
	}{
		{"23 hours", "Europe/Berlin", Rate{Unit: Day}, "2027-03-28T12:00:00Z", "2027-03-28T00:00:00+01:00", "2027-03-29T00:00:00+02:00"},
		{"25 hours", "Europe/Berlin", Rate{Unit: Day}, "2027-10-31T12:00:00Z", "2027-10-31T00:00:00+02:00", "2027-11-01T00:00:00+01:00"},
		{"no midnight", "America/Havana", Rate{Unit: Day}, "2023-03-12T12:00:00Z", "2023-03-12T01:00:00-04:00", "2023-03-13T00:00:00-04:00"},
		{"two midnights", "America/Havana", Rate{Unit: Day}, "2023-11-05T12:00:00Z", "2023-11-05T00:00:00-04:00", "2023-11-06T00:00:00-05:00"},
		{"a Sunday", "UTC", Rate{Unit: Week}, "2027-01-03T23:59:59Z", "2026-12-28T00:00:00Z", "2027-01-04T00:00:00Z"},
		{"a leap month", "Asia/Tokyo", Rate{Unit: Month}, "2028-01-31T15:00:00Z", "2028-02-01T00:00:00+09:00", "2028-03-01T00:00:00+09:00"},
		{"a quarter", "UTC", Rate{Unit: Month, Multiplier: 3}, "2027-05-15T00:00:00Z", "2027-04-01T00:00:00Z", "2027-07-01T00:00:00Z"},
		{"a year", "America/New_York", Rate{Unit: Year}, "2028-01-01T04:59:59Z", "2027-01-01T00:00:00-05:00", "2028-01-01T00:00:00-05:00"},
	} {
		zone, err := time.LoadLocation(c.zone)
		require.NoError(t, err)
		got := (&Limit{Rate: c.rate, Zone: zone}).Boundaries(parseTime(t, c.now))
		assert.Equal(t, []float64{float64(parseTime(t, c.start).UnixMicro()), float64(parseTime(t, c.end).UnixMicro())}, got[:2], c.why)
	}
}

func TestARowsStarts(t *testing.T) {
	month, year := Rate{Unit: Month}, Rate{Unit: Year}
	for _, c := range []struct {
		why, zone               string
		rate                    Rate
		starts, now, start, end string // starts is by the zone's clocks, unless it ends with Z
	}{
		{"the 29th", "UTC", month, "2026-01-29T00:00:00", "2027-02-28T00:00:00Z", "2027-02-28T00:00:00Z", "2027-03-29T00:00:00Z"},
		{"the 30th, in a leap year", "UTC", month, "2026-01-30T00:00:00", "2028-02-28T23:59:59Z", "2028-01-30T00:00:00Z", "2028-02-29T00:00:00Z"},
		{"the 31st", "UTC", month, "2026-01-31T00:00:00", "2027-05-30T00:00:00Z", "2027-04-30T00:00:00Z", "2027-05-31T00:00:00Z"},
		{"a leap day", "UTC", year, "2024-02-29T00:00:00", "2027-06-01T00:00:00Z", "2027-02-28T00:00:00Z", "2028-02-29T00:00:00Z"},
		{"a quarter, before it", "UTC", Rate{Unit: Month, Multiplier: 3}, "2030-02-17T00:00:00", "2027-01-01T00:00:00Z", "2026-11-17T00:00:00Z", "2027-02-17T00:00:00Z"},
		{"a time", "Asia/Tokyo", month, "2026-03-17T09:30:00", "2027-01-17T00:29:59Z", "2026-12-17T09:30:00+09:00", "2027-01-17T09:30:00+09:00"},
		{"an instant", "America/New_York", month, "2026-02-01T02:00:00Z", "2027-03-01T12:00:00Z", "2027-02-28T21:00:00-05:00", "2027-03-31T21:00:00-04:00"},
		{"a time that is skipped", "Europe/Berlin", month, "2026-01-28T02:30:00", "2027-04-01T00:00:00Z", "2027-03-28T03:00:00+02:00", "2027-04-28T02:30:00+02:00"},
		{"a time that is repeated", "Europe/Berlin", month, "2026-01-31T02:30:00", "2027-10-31T02:10:00+01:00", "2027-10-31T02:30:00+02:00", "2027-11-30T02:30:00+01:00"},
		{"the same further west", "America/New_York", month, "2026-01-14T02:30:00", "2027-03-20T00:00:00Z", "2027-03-14T03:00:00-04:00", "2027-04-14T02:30:00-04:00"},
	} {
		zone, err := time.LoadLocation(c.zone)
		require.NoError(t, err)
		l := &Limit{Rate: c.rate, Zone: zone}
		l.customer = new(customer)
		l.customer.starts = table.Starts{At: parseTime(t, strings.TrimSuffix(c.starts, "Z")+"Z"), Instant: strings.HasSuffix(c.starts, "Z")}
		got := l.Boundaries(parseTime(t, c.now))
		assert.Equal(t, []float64{float64(parseTime(t, c.start).UnixMicro()), float64(parseTime(t, c.end).UnixMicro())}, got[:2], c.why)
	}
}

func TestEveryDayBeginsWhenItsDateFirstAppears(t *testing.T) {
	for _, name := range []string{
		"America/Havana", "America/Santiago", "America/Asuncion", "America/Sao_Paulo", "Asia/Beirut", "Asia/Amman",
		"Africa/Cairo", "Atlantic/Azores", "Australia/Lord_Howe", "Asia/Gaza",
	} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		for now := time.Date(2016, 1, 1, 0, 30, 0, 0, time.UTC); now.Year() < 2029; now = now.Add(19 * time.Hour) {
			got := (&Limit{Rate: Rate{Unit: Day}, Zone: zone}).Boundaries(now)
			first := time.UnixMicro(int64(got[0])).In(zone)
			if got[0] > float64(now.UnixMicro()) || got[1] <= float64(now.UnixMicro()) ||
				first.Day() != now.In(zone).Day() || first.Add(-time.Microsecond).Day() == first.Day() {
				t.Fatalf("the day of %v begins at %v", now.In(zone), first)
			}
		}
	}
}
