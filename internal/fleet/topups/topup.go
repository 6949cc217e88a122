// Package topups keeps top-ups, each of which raises the amount of one counter until its fixed window ends, and puts them in
// force on this replica. It knows neither Redis nor HTTP nor rules.
package topups

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// TopUp is one top-up.
type TopUp struct {
	ID string `json:"id"`
	label
	Add     uint64    `json:"add"`
	Expires time.Time `json:"expires"` // the end of its window, as of when it was made

	Counter limits.CounterID `json:"-"`
}

// label is for people. Calls are matched by the counter alone, so its text may be cut or hidden.
type label struct {
	desc.Text
	Limit string `json:"limit"`
}

// Effect says what the top-up does: "500 more for month".
func (t *TopUp) Effect() string { return fmt.Sprintf("%d more for %s", t.Add, desc.Printable(t.Limit)) }

// A top-up is stored as a row whose value is its ID. Its text is the counter, the window's end in microseconds and the amount,
// each number in 8 bytes, and then the label as JSON. One that was made under a caller's own ID also has a *receipt*: a row that
// outlasts it, whose value is receiptMark and the ID, and whose text is the amount in decimal.
const (
	headerSize  = len(limits.CounterID{}) + 2*8
	receiptMark = "#"
)

func (t *TopUp) record(keepUntil time.Time) (table.Record, error) {
	text := append([]byte{}, t.Counter[:]...)
	text = binary.LittleEndian.AppendUint64(text, uint64(t.Expires.UnixMicro()))
	text = binary.LittleEndian.AppendUint64(text, t.Add)
	shown, err := json.Marshal(t.label)
	return table.Note(t.ID, string(text)+string(shown), keepUntil), err
}

// inRow returns a row's top-up without its label, and whether it has one.
func inRow(row table.Row) (TopUp, bool) {
	if len(row.Group) < headerSize || strings.HasPrefix(row.Value, receiptMark) {
		return TopUp{}, false
	}
	header := []byte(row.Group[:headerSize])
	return TopUp{
		ID: row.Value, Counter: limits.CounterID(header),
		Expires: time.UnixMicro(int64(binary.LittleEndian.Uint64(header[16:]))).UTC(), Add: binary.LittleEndian.Uint64(header[24:]),
	}, true
}

// labelled returns a top-up of these rows with its label.
func labelled(t TopUp, rows *table.Table) TopUp {
	row, _ := rows.Get(t.ID)
	_ = json.Unmarshal([]byte(row.Group[headerSize:]), &t.label) // It is in force without one too.
	return t
}
