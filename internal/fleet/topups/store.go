package topups

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/limits/table"
)

const (
	pollEvery   = time.Second          // so that top-ups spread within two
	startWait   = 2 * time.Second      // the longest that they keep a new replica unready
	receiptLife = 400 * 24 * time.Hour // from the end of the window
)

var (
	// ErrMade says that a top-up with the caller's ID was made before, so nothing has changed.
	ErrMade = errors.New("this top-up has been made already")
	// ErrNone says that no top-up has an ID.
	ErrNone = errors.New("there is no such top-up")
)

// Store keeps an engine's top-ups in step with a table that all replicas share. It is safe for concurrent use.
type Store struct {
	stored *tables.Own
	index  atomic.Pointer[index]
	tried  atomic.Bool
	made   time.Time
}

// NewStore returns a store that knows no top-ups yet. shared is nil for a replica that is alone.
func NewStore(shared tables.Store, e *engine.Engine, log *zap.Logger) *Store {
	s := &Store{made: time.Now()}
	s.tried.Store(shared == nil)
	s.index.Store(&index{new(table.Table), new(table.Table)})
	s.stored = tables.NewOwn(shared, "top-ups", log, func(rows *table.Table) {
		next := s.index.Load().following(rows)
		s.index.Store(next)
		if next.sums.Len() == 0 {
			e.SetTopUps(nil)
		} else {
			e.SetTopUps(next)
		}
	})
	return s
}

// Run follows the table until ctx ends.
func (s *Store) Run(ctx context.Context) {
	for tick := time.Tick(pollEvery); ; {
		_ = s.Refresh(ctx) // It has been logged, and the next reading makes up for this one.
		s.tried.Store(true)
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

// Starting reports whether the first reading is still under way, and worth waiting for.
func (s *Store) Starting() bool { return !s.tried.Load() && time.Since(s.made) < startWait }

// Refresh reads the table now.
func (s *Store) Refresh(ctx context.Context) error { return s.stored.Refresh(ctx) }

// Order asks for a top-up.
type Order struct {
	Text       desc.Text
	Limit      string
	Counter    limits.CounterID
	Start, End time.Time // of the running window
	Add        uint64
	ID         string // the caller's own; if not empty, one top-up is made for it on this counter
}

// Add puts a top-up in force, here at once and elsewhere soon. With [ErrMade], it returns the ID and the amount of the earlier one.
func (s *Store) Add(ctx context.Context, o Order) (TopUp, error) {
	id := o.Counter.Derive("top-up " + cmp.Or(o.ID, rand.Text()))
	t := TopUp{ID: hex.EncodeToString(id[:8]), label: label{o.Text, o.Limit}, Add: o.Add, Expires: o.End, Counter: o.Counter}
	record, err := t.record(o.End.Add(o.End.Sub(o.Start))) // A row's starts may yet move the end by a window.
	if err != nil {
		return t, err
	}
	records := []table.Record{record}
	if o.ID != "" {
		records = append(records, table.Note(receiptMark+t.ID, fmt.Sprint(t.Add), o.End.Add(receiptLife)))
	}
	err = s.stored.Edit(ctx, func(rows *table.Table) ([]table.Record, error) {
		receipt, made := rows.Get(receiptMark + t.ID)
		if !made {
			return records, nil
		}
		row, _ := rows.Get(t.ID)
		earlier, _ := inRow(row)
		t.Expires = earlier.Expires
		t.Add, _ = strconv.ParseUint(receipt.Group, 10, 64)
		return nil, ErrMade
	})
	return t, err
}

// Remove takes a top-up back, and returns it. Its caller's ID stays used.
func (s *Store) Remove(ctx context.Context, id string) (t TopUp, err error) {
	err = s.stored.Edit(ctx, func(rows *table.Table) ([]table.Record, error) {
		row, _ := rows.Get(id)
		found, is := inRow(row)
		if !is {
			return nil, ErrNone
		}
		t = labelled(found, rows)
		return []table.Record{table.Removal(id)}, nil
	})
	return t, err
}

// MaxListed is how many top-ups a list has.
const MaxListed = 1000

// List returns the top-ups whose windows have not ended, those that end first first, and how many there are in all.
func (s *Store) List() (listed []TopUp, all int) {
	return s.index.Load().list(algo.Move{}, func(*TopUp) bool { return true })
}

// Of is like [Store.List] for those in force on one counter.
func (s *Store) Of(counter limits.CounterID, move algo.Move) []TopUp {
	listed, _ := s.index.Load().list(move, func(t *TopUp) bool { return t.Counter == counter })
	return listed
}

func (x *index) list(move algo.Move, wanted func(*TopUp) bool) (listed []TopUp, all int) {
	now := time.Now()
	for row := range x.rows.All {
		t, is := inRow(row)
		t.Expires = time.UnixMicro(int64(move.End(float64(t.Expires.UnixMicro())))).UTC()
		if is && now.Before(t.Expires) && wanted(&t) {
			listed = append(listed, t)
		}
	}
	slices.SortFunc(listed, func(a, b TopUp) int { return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.ID, b.ID)) })
	all = len(listed)
	listed = listed[:min(all, MaxListed)]
	for i := range listed {
		listed[i] = labelled(listed[i], x.rows)
	}
	return listed, all
}
