package tables

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"
)

// Store holds the tables that all replicas share. It is safe for concurrent use.
//
// A stored table is a run of numbered pieces, each a string of [table.Record]s. Applied in order to an empty table, they
// give its rows. A change adds pieces, so writing and reading it cost what the change does. Readers see none of them before
// the commit, and one writer at a time holds the table.
type Store interface {
	// Summary returns that of the table's [Head], at less cost.
	Summary(ctx context.Context, name string) (string, error)
	// Head says which pieces make up a table.
	Head(ctx context.Context, name string) (Head, error)
	// Read returns pieces in order, from first and to last at most. It returns none only if the first is missing.
	Read(ctx context.Context, name string, first, last int) ([]string, error)
	// Hold reserves a table for one writer, or fails with [ErrBusy]. Another may take it over after [HoldFor] without a Put.
	Hold(ctx context.Context, name string) (Writer, error)
}

// Writer holds one table. Put and Commit fail with [ErrBusy] if the store has lost the hold, or a piece that was put.
type Writer interface {
	// Put adds a piece that readers do not yet see. A store that is out of memory refuses it, unless the writer insists.
	Put(ctx context.Context, piece string, insist bool) error
	// Commit makes the pieces that were put part of the table or, if whole, all of it.
	Commit(ctx context.Context, summary string, whole bool) (Head, error)
	// Release deletes the pieces that are no part of the table, and lets the next writer in.
	Release(ctx context.Context) error
}

// HoldFor is how long a writer that has died keeps others out.
const HoldFor = 10 * time.Second

// ErrBusy says that another writer holds a table.
var ErrBusy = errors.New("another change to the table is under way")

// Head is the state of a stored table. That of one which the store does not have has no Summary.
type Head struct {
	First, Last int // its pieces
	Summary     string
	Held        bool // by a writer
}

// summary describes a stored table. It is stored as JSON, to which a field may be added.
type summary struct {
	Version version   `json:"version"`
	Changed time.Time `json:"changed"`
	Stamp   int64     `json:"stamp,omitempty"` // of the latest change
	Rows    int       `json:"rows"`
	Digest  uint64    `json:"digest"`
	Weight  int       `json:"weight"` // the pieces' bytes, and pieceWeight for each

	// The first BasePieces pieces are the table as it was last written whole. Whoever has those rows need not read them.
	BasePieces int    `json:"base_pieces"`
	BaseDigest uint64 `json:"base_digest"`
	BaseStamp  int64  `json:"base_stamp,omitempty"`
}

func (h Head) summary() (s summary, err error) {
	if h.Summary != "" && json.Unmarshal([]byte(h.Summary), &s) != nil {
		return summary{}, errDamaged
	}
	return s, nil
}

// version says which of two copies of a table the other is merged into, once the store has lost data. A sync states every row, so the
// later sync wins. An edit states one row, so a table that edits have begun anew does not beat the one that was lost.
type version struct {
	Synced int64 `json:"synced"` // milliseconds since the epoch; 0 if it never was
	Edits  int64 `json:"edits"`  // since then
}

func (v version) before(other version) bool {
	return cmp.Or(cmp.Compare(v.Synced, other.Synced), cmp.Compare(v.Edits, other.Edits)) < 0
}
