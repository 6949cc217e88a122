package tables

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/limits/table"
)

const (
	pieceBytes = 128 << 10 // about the most that one command writes

	// Changes pile up in the store until they weigh as much again as the rows, and then the table is written whole. So
	// that costs each change a bounded share, however large the table is.
	pieceWeight = 1 << 10
	spareWeight = 256 << 10

	maxWait    = 2 * HoldFor // for other writers
	retryAfter = 50 * time.Millisecond
)

// change is what a writer makes of a table.
type change struct {
	rows    *table.Table
	records iter.Seq[table.Record] // that lead to them
	edited  []table.Record         // those of them that were asked for one by one
}

// write changes the table, after the changes of all who came before. plan may be called more than once. A sync does not
// need the earlier rows, and so mends a table that is damaged.
func (m *mirror) write(ctx context.Context, sync bool, plan func(*table.Table) (change, error)) error {
	return m.inTurn(ctx, func() error {
		if m.store == nil {
			return m.writeAlone(plan)
		}
		if m.current.Load() == nil { // The first reading may be long, and so is made before others are kept waiting.
			if err := m.refresh(ctx); err != nil && !errors.Is(err, errDamaged) {
				return err
			}
		}
		return m.holding(ctx, func(w Writer) error {
			err := m.reconcile(ctx, w)
			if sync && errors.Is(err, errDamaged) {
				return m.add(ctx, w, nothing, sync, plan)
			} else if err != nil {
				return err
			}
			if own := m.current.Load(); own.wasteful() {
				if err := m.rewrite(ctx, w, own); err != nil {
					return err
				}
			}
			return m.add(ctx, w, m.current.Load(), sync, plan)
		})
	})
}

// inTurn calls attempt until it is not kept waiting by another replica. Between attempts, polls go on.
func (m *mirror) inTurn(ctx context.Context, attempt func() error) error {
	for start := time.Now(); ; time.Sleep(rand.N(retryAfter)) {
		if err := m.takeTurn(ctx); err != nil {
			return err
		}
		err := func() error {
			defer m.endTurn()
			return attempt()
		}()
		if !errors.Is(err, ErrBusy) && !errors.Is(err, errUndecided) {
			return err
		}
		if time.Since(start) > maxWait {
			return ErrBusy
		}
	}
}

func (m *mirror) writeAlone(plan func(*table.Table) (change, error)) error {
	c, err := plan(m.current.Load().rows)
	if err == nil {
		m.adopt(contents{rows: c.rows, stamps: nothing.stamps, summary: summary{Changed: time.Now().UTC()}})
	}
	return err
}

func (m *mirror) holding(ctx context.Context, work func(Writer) error) error {
	w, err := m.store.Hold(ctx, m.name)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), HoldFor)
		defer cancel()
		_ = w.Release(ctx) // The hold also ends by itself, and the next writer cleans up.
	}()
	return work(w)
}

// reconcile is refresh for one who holds the table, and so can put it back.
func (m *mirror) reconcile(ctx context.Context, w Writer) error {
	head, err := m.store.Head(ctx, m.name)
	if err != nil {
		return err
	}
	cause := m.follow(ctx, head)
	own := m.current.Load()
	if own == nil || !errors.Is(cause, errLost) && !errors.Is(cause, errDamaged) {
		return cause
	}
	merged := own
	if stored, err := m.fetch(ctx, head); err == nil {
		merged = merge(stored, own)
	} else if !errors.Is(err, errDamaged) {
		return err
	}
	if err := m.rewrite(ctx, w, merged); err != nil {
		return fmt.Errorf("put the lost table back: %w", err)
	}
	m.log.Warn("Redis had lost a table or changes to it, and this replica has put them back", zap.Int("rows", merged.rows.Len()))
	return nil
}

// wasteful reports whether the stored pieces are due to be written whole.
func (c *contents) wasteful() bool { return c.Weight > 2*(c.rows.Bytes()+c.stamps.Bytes())+spareWeight }

// rewrite replaces the stored pieces with the fewest that hold the contents.
func (m *mirror) rewrite(ctx context.Context, w Writer, c *contents) error {
	return m.commit(ctx, w, *c, commitOptions{whole: true, insist: true})
}

// add stores a change to base. A store that is out of memory takes any but a sync that makes the table larger.
func (m *mirror) add(ctx context.Context, w Writer, base *contents, sync bool, plan func(*table.Table) (change, error)) error {
	c, err := plan(base.rows)
	if err != nil {
		return err
	}
	next := *base
	next.rows = c.rows
	next.Changed = time.Now().UTC()
	next.Stamp = max(next.Changed.UnixMilli(), base.Stamp+1, base.Version.Synced+1)
	options := commitOptions{records: c.records, whole: base.head.Summary == "", insist: true}
	if sync {
		next.Version = version{Synced: next.Stamp}
		options.whole = options.whole || base.rows.Len() == 0 || next.wasteful()
		options.insist = c.rows.Len() <= base.rows.Len() || c.rows.Bytes() <= base.rows.Bytes()
		return m.commit(ctx, w, next, options)
	}
	records, stamps := slices.Collect(c.records), base.stamps.Edit()
	for _, r := range c.edited {
		records = append(records, storedStamp(r.Value(), next.Stamp))
		stamps.Apply(stampRow(r.Value(), next.Stamp))
	}
	next.stamps = stamps.Table()
	next.Version.Edits++
	options.records = slices.Values(records)
	return m.commit(ctx, w, next, options)
}

type commitOptions struct {
	whole   bool                   // the table is written anew
	records iter.Seq[table.Record] // or else these are added
	insist  bool                   // see [Writer.Put]
}

func (m *mirror) commit(ctx context.Context, w Writer, next contents, options commitOptions) error {
	next.Rows, next.Digest = next.rows.Len(), next.rows.Digest()
	if options.whole {
		options.records = next.records
		next.Weight, next.BasePieces, next.BaseDigest, next.BaseStamp = 0, 0, next.Digest, next.Stamp
	}
	for piece := range inPieces(options.records) {
		if err := w.Put(ctx, piece, options.insist); err != nil {
			return fmt.Errorf("store the table, which is unchanged: %w", err)
		}
		next.Weight += len(piece) + pieceWeight
		if options.whole {
			next.BasePieces++
		}
	}
	text, err := json.Marshal(next.summary)
	if err != nil {
		return err
	}
	next.head, err = w.Commit(ctx, string(text), options.whole)
	if err != nil {
		return fmt.Errorf("store the table, which now has all of the change or none: %w", err)
	}
	m.unreadable = Head{}
	m.adopt(next)
	return nil
}

func inPieces(records iter.Seq[table.Record]) iter.Seq[string] {
	return func(yield func(string) bool) {
		var piece []byte
		for r := range records {
			if piece = append(piece, r...); len(piece) < pieceBytes {
				continue
			}
			if !yield(string(piece)) {
				return
			}
			piece = piece[:0]
		}
		if len(piece) > 0 {
			yield(string(piece))
		}
	}
}
