package tables

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/fleet/trouble"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/store"
)

// A table that the store lacks was never written, or has been lost and is about to be put back. A replica without a copy
// cannot tell which, so it gives the others this long before it takes the table to be empty.
const (
	patience            = 2 * pollEvery
	patienceAfterOutage = 4 * time.Second // They must also find the store again.
)

var (
	errLost      = errors.New("the store has lost changes to the table")
	errDamaged   = errors.New("the stored table is damaged; sync it again")
	errUndecided = errors.New("another replica may be about to put the table back")
)

// mirror is this replica's copy of one stored table.
type mirror struct {
	name    string
	store   Store // nil if the copy is all that there is
	log     *zap.Logger
	reading *trouble.Log
	changed func() // called after each change of current

	current atomic.Pointer[contents] // nil while unread
	tried   context.Context          // ends once the table has been read, or has proved unreadable for now
	endTry  context.CancelFunc

	turn chan struct{} // held across trips to the store, so that an old reading cannot undo a new change; guards the rest

	patience    time.Duration
	absentSince time.Time
	unreadable  Head // so that a damaged table is not fetched at every poll
	pruned      time.Time
}

// contents is a table at one version. It never changes.
type contents struct {
	rows   *table.Table
	stamps *table.Table
	head   Head // as of which it was read or written
	summary
}

// nothing is the contents of a table that the store does not have.
var nothing = &contents{rows: new(table.Table), stamps: new(table.Table)}

func newMirror(store Store, name string, log *zap.Logger, patience time.Duration, changed func()) *mirror {
	log = log.With(zap.String("table", name))
	m := &mirror{
		name: name, store: store, log: log, changed: changed, turn: make(chan struct{}, 1), patience: patience,
		reading: trouble.NewLog(log, "Cannot keep a table in step with Redis, so changes to it do not reach this replica", "The table is in step again"),
	}
	m.tried, m.endTry = context.WithCancel(context.Background())
	if store == nil {
		m.current.Store(nothing)
		m.endTry()
	}
	return m
}

func (m *mirror) takeTurn(ctx context.Context) error {
	select {
	case m.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *mirror) endTurn() { <-m.turn }

func (m *mirror) adopt(next contents) {
	next.stamps = latestStamps(next.stamps)
	if old := m.current.Swap(&next); old == nil || old.rows != next.rows {
		m.changed()
		ofRules := table.CheckName(m.name) == nil
		if ofRules && (old == nil || old.Version.Synced != next.Version.Synced) {
			m.log.Info("Table in force", zap.Int("rows", next.rows.Len()))
		}
	}
	m.endTry()
}

// poll is refresh for the background, where errors go to the log.
func (m *mirror) poll(ctx context.Context) error {
	err := m.refresh(ctx)
	if errors.Is(err, ErrBusy) || errors.Is(err, errUndecided) {
		return err
	}
	m.reading.Record(ctx, err)
	if !errors.Is(err, store.ErrLate) {
		m.endTry()
	}
	return err
}

// refresh makes the copy and the stored table equal, so that both have every change that either had.
func (m *mirror) refresh(ctx context.Context) error {
	if m.store == nil {
		return nil
	}
	own := m.current.Load()
	unread := own == nil
	if !unread {
		summary, err := m.store.Summary(ctx, m.name)
		if err == nil && summary == own.head.Summary {
			return nil
		}
	}
	head, err := m.store.Head(ctx, m.name)
	if err != nil {
		m.absentSince = time.Time{}
		if m.patience > 0 {
			m.patience = patienceAfterOutage
		}
		return err
	}
	if unread && head.Summary == "" {
		if m.absentSince.IsZero() {
			m.absentSince = time.Now()
		}
		if head.Held || time.Since(m.absentSince) < m.patience {
			return errUndecided
		}
	}
	err = m.follow(ctx, head)
	if errors.Is(err, errLost) || errors.Is(err, errDamaged) && !unread {
		return m.holding(ctx, func(w Writer) error { return m.reconcile(ctx, w) })
	}
	if errors.Is(err, errDamaged) && m.movedOn(ctx, head) {
		return ErrBusy
	}
	return err
}

// movedOn reports whether a writer has committed since head was read, and so may have deleted its pieces.
func (m *mirror) movedOn(ctx context.Context, head Head) bool {
	now, err := m.store.Head(ctx, m.name)
	return err == nil && now.First != head.First
}

// follow brings the copy up to head, unless it has changes that head lacks.
func (m *mirror) follow(ctx context.Context, head Head) error {
	own := m.current.Load()
	if s, err := head.summary(); err == nil && own != nil && s.Version.before(own.Version) {
		return errLost
	}
	stored, err := m.fetch(ctx, head)
	if err != nil {
		return err
	}
	if own != nil && merge(stored, own) != stored {
		return errLost
	}
	m.adopt(*stored)
	return nil
}

// fetch returns the stored table. It reads as few pieces as it can, and the digest shows whether they were the right ones.
func (m *mirror) fetch(ctx context.Context, head Head) (*contents, error) {
	head.Held = false
	s, err := head.summary()
	if err != nil || head == m.unreadable && head.Summary != "" {
		return nil, errDamaged
	}
	type start struct {
		from *contents
		next int
	}
	afresh := start{nothing, head.First}
	starts := []start{afresh}
	switch own := m.current.Load(); {
	case own == nil:
	case s.Digest == own.Digest && s.Stamp == own.Stamp:
		starts = []start{{own, head.Last + 1}}
	case head.First <= own.head.Last && own.head.Last <= head.Last:
		starts = []start{{own, own.head.Last + 1}, afresh}
	case s.BaseDigest == own.Digest && s.BaseStamp == own.Stamp:
		starts = []start{{own, head.First + s.BasePieces}, afresh}
	}
	for _, start := range starts {
		rows, stamps, err := m.read(ctx, start.from, start.next, head.Last)
		if err == nil && rows.Digest() == s.Digest {
			return &contents{rows, stamps, head, s}, nil
		}
		if err != nil && !errors.Is(err, errDamaged) {
			return nil, err
		}
	}
	m.unreadable = head
	return nil, errDamaged
}

// read returns the contents' rows and stamps with some stored pieces applied.
func (m *mirror) read(ctx context.Context, from *contents, first, last int) (rows, stamps *table.Table, _ error) {
	if first > last {
		return from.rows, from.stamps, nil
	}
	nextRows, nextStamps := from.rows.Edit(), from.stamps.Edit()
	for first <= last {
		pieces, err := m.store.Read(ctx, m.name, first, last)
		if err != nil {
			return nil, nil, fmt.Errorf("read the table: %w", err)
		}
		if len(pieces) == 0 {
			return nil, nil, errDamaged
		}
		for _, piece := range pieces {
			if err := applyPiece(piece, nextRows, nextStamps); err != nil {
				return nil, nil, err
			}
		}
		first += len(pieces)
	}
	return nextRows.Table(), nextStamps.Table(), nil
}
