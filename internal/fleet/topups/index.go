package topups

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/limits/table"
)

// index is the top-ups as of one moment, added up for calls. It never changes.
type index struct {
	rows *table.Table
	sums *table.Table // a row for each counter, with pairs of a window's end and the sum of its top-ups, 8 bytes each
}

// Added implements [engine.TopUps].
func (x *index) Added(counter limits.CounterID, move algo.Move, now time.Time) (added uint64) {
	for end, sum := range pairs(x.sums, counter) {
		if float64(now.UnixMicro()) < move.End(float64(end)) {
			added += sum
		}
	}
	return added
}

func pairs(sums *table.Table, counter limits.CounterID) func(yield func(end, sum uint64) bool) {
	return func(yield func(end, sum uint64) bool) {
		row, _ := sums.Get(string(counter[:]))
		for pair := range slices.Chunk([]byte(row.Group), 16) {
			if !yield(binary.LittleEndian.Uint64(pair), binary.LittleEndian.Uint64(pair[8:])) {
				return
			}
		}
	}
}

// following returns the index of later rows, at the cost of what has changed.
func (x *index) following(rows *table.Table) *index {
	type change struct {
		counter  limits.CounterID
		end, add uint64 // add wraps around for one that has gone
	}
	var changes []change
	note := func(in *table.Table, id string, sign int) {
		row, _ := in.Get(id)
		if t, is := inRow(row); is {
			changes = append(changes, change{t.Counter, uint64(t.Expires.UnixMicro()), uint64(sign) * t.Add})
		}
	}
	for record := range x.rows.ChangesTo(rows) {
		note(x.rows, record.Value(), -1)
		note(rows, record.Value(), +1)
	}
	slices.SortFunc(changes, func(a, b change) int { return bytes.Compare(a.counter[:], b.counter[:]) })

	sums := x.sums.Edit()
	for len(changes) > 0 {
		counter := changes[0].counter
		byEnd := maps.Collect(pairs(x.sums, counter))
		for ; len(changes) > 0 && changes[0].counter == counter; changes = changes[1:] {
			byEnd[changes[0].end] += changes[0].add
		}
		sums.Apply(sumsRecord(counter, byEnd))
	}
	return &index{rows, sums.Table()}
}

func sumsRecord(counter limits.CounterID, byEnd map[uint64]uint64) table.Record {
	var text []byte
	for end, sum := range byEnd {
		if sum > 0 {
			text = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(text, end), sum)
		}
	}
	if text == nil {
		return table.Removal(string(counter[:]))
	}
	return table.Note(string(counter[:]), string(text), time.Time{})
}
