package tables

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/limits/table"
)

const (
	// A row that has expired stays for keepExpired, so that people can see what became of it. After that, setting any row of
	// its table removes it; a replica looks for such rows at most every pruneEvery, since that takes a pass over the table.
	keepExpired = 7 * 24 * time.Hour
	pruneEvery  = time.Hour

	nameLife = 10 * 365 * 24 * time.Hour
)

// RefusalError is the error for a change that is not allowed. Any other error is the store's.
type RefusalError string

func (r RefusalError) Error() string { return string(r) }

// ErrNoRow says that there is no row to remove.
var ErrNoRow = errors.New("the table has no row with that value")

// Difference is what a sync or a reload does to a table, in rows.
type Difference struct {
	Rows    int `json:"rows"` // afterwards
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Removed int `json:"removed"`
}

func (d Difference) String() string {
	return fmt.Sprintf("%d added, %d changed, %d removed, %d in all", d.Added, d.Changed, d.Removed, d.Rows)
}

// SyncOptions say how [Keeper.Sync] goes about it.
type SyncOptions struct {
	DryRun bool // answer as a sync would, and change nothing
	Force  bool // even if over half of the rows go
}

// Sync makes a table equal to next. Every replica sees all of that or none.
func (k *Keeper) Sync(ctx context.Context, name string, next *table.Table, options SyncOptions) (d Difference, err error) {
	plan := func(old *table.Table) (change, error) {
		var live, dropped int
		next = next.InPlaceOf(old, time.Now())
		d, live, dropped = compare(old, next, time.Now())
		if 2*dropped > live && !options.Force {
			return change{}, RefusalError(fmt.Sprintf(
				"this would remove %d of the %d rows in force, as a file that was cut short would; if that is meant, add --force", dropped, live))
		}
		return change{rows: next, records: old.ChangesTo(next)}, nil
	}
	if !options.DryRun {
		err = k.write(ctx, name, true, func(_ *mirror, old *table.Table) (change, error) { return plan(old) })
		return d, err
	}
	m, err := k.writable(name)
	if err == nil {
		err = m.inTurn(ctx, func() error { return m.refresh(ctx) })
	}
	if err == nil {
		_, err = plan(m.current.Load().rows)
	}
	return d, err
}

// Compare returns what it takes to turn old into next.
func Compare(old, next *table.Table) Difference {
	d, _, _ := compare(old, next, time.Time{})
	return d
}

// compare also counts old's rows that have not expired, and those of them that next lacks.
func compare(old, next *table.Table, now time.Time) (d Difference, live, dropped int) {
	for row := range old.All {
		kept, has := next.Get(row.Value)
		kept.Moved = row.Moved
		if !has {
			d.Removed++
		} else if kept != row {
			d.Changed++
		}
		if !row.Expired(now) {
			if live++; !has {
				dropped++
			}
		}
	}
	d.Rows, d.Added = next.Len(), next.Len()-old.Len()+d.Removed
	return d, live, dropped
}

// Set adds a row, or replaces all of the one with its value. It returns that one, or a row without a value.
func (k *Keeper) Set(ctx context.Context, name string, row table.Row) (before table.Row, err error) {
	err = k.write(ctx, name, false, func(m *mirror, old *table.Table) (change, error) {
		before, _ = old.Get(row.Value)
		return edit(old, m.longExpired(old), row.InPlaceOf(before, time.Now()).Record())
	})
	return before, err
}

// Remove takes a value's row out, and returns it.
func (k *Keeper) Remove(ctx context.Context, name, value string) (before table.Row, err error) {
	err = k.write(ctx, name, false, func(_ *mirror, old *table.Table) (change, error) {
		var had bool
		if before, had = old.Get(value); !had {
			return change{}, ErrNoRow
		}
		return edit(old, nil, table.Removal(value))
	})
	return before, err
}

// edit removes the rows that are pruned, and then makes the edits.
func edit(old *table.Table, pruned []table.Record, edited ...table.Record) (change, error) {
	records := slices.Concat(pruned, edited)
	e := old.Edit()
	for _, r := range records {
		e.Apply(r)
	}
	if err := e.Fits(); err != nil {
		return change{}, RefusalError(err.Error())
	}
	return change{e.Table(), slices.Values(records), edited}, nil
}

func (m *mirror) longExpired(rows *table.Table) (removals []table.Record) {
	if time.Since(m.pruned) < pruneEvery {
		return nil
	}
	m.pruned = time.Now()
	for row := range rows.All {
		if row.Expired(m.pruned.Add(-keepExpired)) {
			removals = append(removals, table.Removal(row.Value))
		}
	}
	return removals
}

// write lists a table's name before it has rows, so that the number of tables is bounded.
func (k *Keeper) write(ctx context.Context, name string, sync bool, plan func(*mirror, *table.Table) (change, error)) error {
	m, err := k.writable(name)
	if err != nil {
		return err
	}
	if err := k.options.Names.Post(ctx, board.Note{Name: name, TTL: nameLife}); errors.Is(err, board.ErrFull) {
		return RefusalError(fmt.Sprintf("there are %d tables already; empty one that is not needed", board.MaxNotes))
	} else if err != nil {
		return err
	}
	err = m.write(ctx, sync, func(old *table.Table) (change, error) { return plan(m, old) })
	if own := m.current.Load(); own != nil && own.rows.Len() == 0 {
		_ = k.options.Names.Remove(ctx, name) // If it stays, the list shows an empty table.
	}
	return err
}

func (k *Keeper) writable(name string) (*mirror, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.files.Has(name) {
		return nil, RefusalError(fmt.Sprintf("the table %s comes from a file, by --table; change it there", name))
	}
	return k.mirrorLocked(name, 0), nil
}
