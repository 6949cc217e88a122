package table

import (
	"encoding/binary"
	"strings"
	"time"
)

// Starts is the day, and perhaps the time, at which a row's calendar months and years turn over. The zero Starts is none.
type Starts struct {
	At      time.Time // in UTC, to the second
	Instant bool      // it came with a zone; otherwise At is what the clocks show in each limit's own
}

// IsZero reports whether there is none.
func (s Starts) IsZero() bool { return s.At.IsZero() }

// On returns what the clocks in a zone show, as a time in UTC.
func (s Starts) On(zone *time.Location) time.Time {
	if !s.Instant {
		return s.At
	}
	_, offset := s.At.In(zone).Zone()
	return s.At.Add(time.Duration(offset) * time.Second)
}

func (s Starts) String() string {
	switch {
	case s.IsZero():
		return ""
	case s.Instant:
		return s.At.Format(time.RFC3339)
	default:
		return strings.TrimSuffix(s.At.Format("2006-01-02T15:04:05"), "T00:00:00")
	}
}

// appendStarts appends the row's further terms for its starts.
func (r Row) appendStarts(terms []byte) []byte {
	if r.Starts.IsZero() {
		return terms
	}
	term := localStartsTerm
	if r.Starts.Instant {
		term = instantStartsTerm
	}
	terms = binary.AppendUvarint(appendField(terms, term), uint64(r.Starts.At.Unix()))
	if r.Moved.IsZero() {
		return terms
	}
	return binary.AppendUvarint(appendField(terms, movedTerm), uint64(r.Moved.UnixMilli()))
}

// InPlaceOf returns the row with its Moved set, given the row that it replaces at that time, if any.
func (r Row) InPlaceOf(old Row, now time.Time) Row {
	switch {
	case r.Starts.IsZero():
	case r.Starts == old.Starts && !old.Expired(now):
		r.Moved = old.Moved
	default:
		r.Moved = now.Truncate(time.Millisecond).UTC()
	}
	return r
}

// InPlaceOf returns the table with [Row.InPlaceOf] applied to each row.
func (t *Table) InPlaceOf(old *Table, now time.Time) *Table {
	if !t.HasStarts() {
		return t
	}
	edit := t.Edit()
	for row := range t.All {
		before, _ := old.Get(row.Value)
		if dated := row.InPlaceOf(before, now); dated != row {
			edit.Apply(dated.Record())
		}
	}
	return edit.Table()
}

// HasStarts reports whether any row has a starts.
func (t *Table) HasStarts() bool { return t.starts > 0 }
