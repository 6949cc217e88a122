package table

import (
	"github.com/cespare/xxhash/v2"
)

// Editor makes a new table out of an old one, which stays as it is.
type Editor struct {
	next  Table
	owned [fanout]bool // the branches that no other table shares
}

// Edit starts from t's rows.
func (t *Table) Edit() *Editor { return &Editor{next: *t} }

// Table returns the rows as they now stand. Later edits do not change it.
func (e *Editor) Table() *Table {
	clear(e.owned[:])
	return new(e.next)
}

// Fits is [Table.Fits] for the rows as they now stand.
func (e *Editor) Fits() error { return e.next.Fits() }

// Apply sets or removes a row, and reports whether its value had one before.
func (e *Editor) Apply(r Record) (had bool) {
	b, l := place(r.value())
	if !e.owned[b] {
		own := new(branch)
		if shared := e.next.branches[b]; shared != nil {
			*own = *shared
		}
		e.next.branches[b], e.owned[b] = own, true
	}
	leaf := &e.next.branches[b][l]
	before, old, after := cutAround(*leaf, r.value())
	if r.removes() {
		r = ""
	}
	e.count(old, -1)
	e.count(r, +1)
	*leaf = before + string(r) + after
	return old != ""
}

func (e *Editor) count(r Record, sign int) {
	if r == "" {
		return
	}
	t := &e.next
	t.rows += sign
	t.bytes += sign * len(r)
	t.digest += uint64(sign) * xxhash.Sum64String(string(r)) // A sum, so that the order does not matter.
	if !r.row().Starts.IsZero() {
		t.starts += sign
	}
	if isDigest(r.value()) {
		t.digests += sign
	}
	if prefix, ok := ParseRange(r.value()); ok {
		t.ranges += sign
		t.lengthsLike(prefix)[prefix.Bits()] += int32(sign)
	}
}
