// Package table holds customers as data: who is on which plan, who has a negotiated amount, who is blocked. It has a
// [Table] in memory, and the encoding in which its rows and their changes are stored.
//
// It knows no rule, CSV or Redis, and reads no clock.
package table

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"iter"
	"net/netip"
	"slices"
	"strings"
	"time"

	"envoy-rls/internal/limits/secret"
)

// The bounds of one table.
const (
	MaxRows  = 2_000_000
	MaxBytes = 128 << 20 // of its CSV, and of [Table.Bytes]
	MaxText  = 1024      // bytes of a value or a group
)

// Table is a set of rows, each with a value of its own. It never changes, so calls read it without a lock; an [Editor]
// makes a new one, which shares all that is unchanged with the old. The zero Table is empty.
//
// A value's hash picks one of 65,536 leaves, each a string of encoded rows. So a million rows take little more than their
// text and give the collector few pointers to follow, a look-up reads about 15 of them, and a change copies one leaf and
// one branch however large the table is.
type Table struct {
	branches [fanout]*branch
	rows     int
	bytes    int
	digest   uint64
	starts   int // the rows that have one

	// lengths4 and lengths6 count the address ranges by their length. A look-up tries only those that are in use.
	lengths4 [32 + 1]int32
	lengths6 [128 + 1]int32
	ranges   int

	digests int // rows whose value is written as its digest
}

const fanout = 256

type branch [fanout]string

// seed differs between processes, so that nobody can choose values that all fall in one leaf.
var seed = maphash.MakeSeed()

func place(value string) (branch, leaf uint8) {
	hash := maphash.String(seed, value)
	return uint8(hash), uint8(hash >> 8)
}

// Len is the number of rows, expired ones included.
func (t *Table) Len() int { return t.rows }

// Bytes is the size of the encoded rows.
func (t *Table) Bytes() int { return t.bytes }

// Digest is the same for tables with the same rows, in any process, however they came by them.
func (t *Table) Digest() uint64 { return t.digest }

// Fits returns an error if the table is past a bound.
func (t *Table) Fits() error {
	switch {
	case t.rows > MaxRows:
		return fmt.Errorf("a table holds at most %d rows", MaxRows)
	case t.bytes > MaxBytes:
		return fmt.Errorf("a table holds at most %d MiB", MaxBytes>>20)
	}
	return nil
}

// Get returns the row that has exactly this value, even if it has expired. See [Canonical].
func (t *Table) Get(value string) (Row, bool) {
	if r := t.record(value); r != "" {
		return r.row(), true
	}
	return Row{}, false
}

func (t *Table) record(value string) Record {
	b, l := place(value)
	if t.branches[b] == nil {
		return ""
	}
	_, found, _ := cutAround(t.branches[b][l], value)
	return found
}

// cutAround splits a leaf at a value's record. If it has none, all of it comes before.
func cutAround(leaf, value string) (before string, found Record, after string) {
	for rest := leaf; rest != ""; {
		own, terms := cutField(rest)
		_, next := cutField(terms)
		if own == value {
			return leaf[:len(leaf)-len(rest)], Record(rest[:len(rest)-len(next)]), next
		}
		rest = next
	}
	return leaf, "", ""
}

// Find returns the row for a descriptor's value: its own, that of its digest or, for an address, that of the narrowest range
// around it. A row that has expired by now is passed over. Whoever sends a digest does not get its row.
func (t *Table) Find(value string, now time.Time) (Row, bool) {
	if row, ok := t.Get(value); ok && !row.Expired(now) && !isDigest(value) {
		return row, true
	}
	if t.digests > 0 {
		if row, ok := t.Get(secret.Sum(value).Row()); ok && !row.Expired(now) {
			return row, true
		}
	}
	if t.ranges == 0 {
		return Row{}, false
	}
	prefix, ok := ParseRange(value)
	if !ok {
		return Row{}, false
	}
	var text [len("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128")]byte
	for bits, count := range slices.Backward(t.lengthsLike(prefix)[:prefix.Bits()+1]) {
		if count == 0 {
			continue
		}
		around := netip.PrefixFrom(prefix.Addr(), bits).Masked()
		if row, ok := t.Get(string(appendRange(text[:0], around))); ok && !row.Expired(now) {
			return row, true
		}
	}
	return Row{}, false
}

// ValueOf returns the value of the row that a mask is of. Unless that row is a digest, it takes a pass over the table.
func (t *Table) ValueOf(m secret.Masked) (value string, found bool) {
	if row, ok := t.Get(m.Digest.Row()); ok || t.digests == t.rows {
		return row.Value, ok
	}
	for r := range t.Records {
		if m.Is(r.value()) {
			return r.value(), true
		}
	}
	return "", false
}

func isDigest(value string) bool {
	_, ok := secret.ParseRow(value)
	return ok
}

func (t *Table) lengthsLike(p netip.Prefix) []int32 {
	if p.Addr().Is4() {
		return t.lengths4[:]
	}
	return t.lengths6[:]
}

// Records yields the rows as they are stored, in no order.
func (t *Table) Records(yield func(Record) bool) {
	for _, b := range t.branches {
		if b == nil {
			continue
		}
		for _, leaf := range b {
			for leaf != "" {
				var r Record
				if r, leaf = cutRecord(leaf); !yield(r) {
					return
				}
			}
		}
	}
}

// All yields the rows, expired ones included, in no order.
func (t *Table) All(yield func(Row) bool) {
	t.Records(func(r Record) bool { return yield(r.row()) })
}

// Sorted is like [Table.All], in the order of the values.
func (t *Table) Sorted(yield func(Row) bool) {
	records := slices.AppendSeq(make([]Record, 0, t.rows), t.Records)
	slices.SortFunc(records, func(a, b Record) int { return strings.Compare(a.value(), b.value()) })
	for _, r := range records {
		if !yield(r.row()) {
			return
		}
	}
}

// RecordOf returns the record that gives a value the row that it has here, or none.
func (t *Table) RecordOf(value string) Record { return cmp.Or(t.record(value), Removal(value)) }

// ChangesTo yields the records that turn t into next. Where one was edited from the other, it costs what the edits did.
func (t *Table) ChangesTo(next *Table) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for b := range fanout {
			from, to := cmp.Or(t.branches[b], &noLeaves), cmp.Or(next.branches[b], &noLeaves)
			for l := 0; from != to && l < fanout; l++ {
				if from[l] != to[l] && !changeLeaf(from[l], to[l], yield) {
					return
				}
			}
		}
	}
}

var noLeaves branch

// changeLeaf yields the records that turn one leaf into another, and reports whether more are wanted.
func changeLeaf(from, to string, yield func(Record) bool) bool {
	var r Record
	for rest := from; rest != ""; {
		r, rest = cutRecord(rest)
		if _, kept, _ := cutAround(to, r.value()); kept == "" && !yield(Removal(r.value())) {
			return false
		}
	}
	for rest := to; rest != ""; {
		r, rest = cutRecord(rest)
		if _, old, _ := cutAround(from, r.value()); old != r && !yield(r) {
			return false
		}
	}
	return true
}
