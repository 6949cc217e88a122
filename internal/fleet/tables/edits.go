package tables

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"envoy-rls/internal/limits/table"
)

// When the store loses data, two copies of a table can each have edits that the other lacks. To merge them, a copy knows when
// its rows were last set or removed. That is a table too, of *stamps*: a row for each value, whose expiry is the stamp.
//
// Stamps are milliseconds since the epoch, and rise with each change to a table whatever the replicas' clocks say.
const (
	// A copy knows at least this many of its latest stamps. The value "" has the greatest that it has forgotten.
	keptStamps = 10_000

	// A stamp is stored as the removal of a value that no row can have: this, the stamp, a space and the edited value.
	stampMark = "\x00"
)

func stampRow(value string, stamp int64) table.Record {
	return table.Note(value, "", time.UnixMilli(stamp))
}

// stampOf is 0 if a value has none.
func stampOf(stamps *table.Table, value string) int64 {
	row, has := stamps.Get(value)
	if !has {
		return 0
	}
	return row.Expires.UnixMilli()
}

func storedStamp(value string, stamp int64) table.Record {
	return table.Removal(stampMark + strconv.FormatInt(stamp, 10) + " " + value)
}

// applyPiece sorts a stored piece into rows and stamps.
func applyPiece(piece string, rows, stamps *table.Editor) error {
	for piece != "" {
		record, rest, err := table.Cut(piece)
		if err != nil {
			return errDamaged
		}
		piece = rest
		text, isStamp := strings.CutPrefix(record.Value(), stampMark)
		if !isStamp {
			rows.Apply(record)
			continue
		}
		number, value, _ := strings.Cut(text, " ")
		stamp, err := strconv.ParseInt(number, 10, 64)
		if err != nil {
			return errDamaged
		}
		stamps.Apply(stampRow(value, stamp))
	}
	return nil
}

// records yields all that is stored of the contents.
func (c *contents) records(yield func(table.Record) bool) {
	for record := range c.rows.Records {
		if !yield(record) {
			return
		}
	}
	for row := range c.stamps.All {
		if !yield(storedStamp(row.Value, row.Expires.UnixMilli())) {
			return
		}
	}
}

// latestStamps forgets the older stamps, once there are twice as many as are kept.
func latestStamps(stamps *table.Table) *table.Table {
	if stamps.Len() <= 2*keptStamps {
		return stamps
	}
	rows := slices.SortedFunc(stamps.All, func(a, b table.Row) int { return b.Expires.Compare(a.Expires) })
	latest := new(table.Table).Edit()
	for _, row := range rows[:keptStamps] {
		latest.Apply(stampRow(row.Value, row.Expires.UnixMilli()))
	}
	latest.Apply(stampRow("", rows[keptStamps].Expires.UnixMilli()))
	return latest.Table()
}

// merge returns the copy with the later version, with those edits of the other that are later than all it knows of their rows.
// That is stored itself, unless it lacks something.
func merge(stored, own *contents) *contents {
	base, other := stored, own
	if stored.Version.before(own.Version) {
		base, other = own, stored
	}
	known := max(base.Version.Synced, stampOf(base.stamps, "")) // It has every edit until then, or a later word on its row.
	merged, rows, stamps := *base, base.rows.Edit(), base.stamps.Edit()
	for record := range base.stamps.ChangesTo(other.stamps) {
		value := record.Value()
		stamp := stampOf(other.stamps, value)
		if value == "" || stamp <= max(known, stampOf(base.stamps, value)) {
			continue
		}
		rows.Apply(other.rows.RecordOf(value))
		stamps.Apply(record)
		merged.Version.Edits++
		merged.Stamp = max(merged.Stamp+1, stamp)
	}
	if merged.Version == base.Version {
		return base
	}
	merged.rows, merged.stamps = rows.Table(), stamps.Table()
	return &merged
}
