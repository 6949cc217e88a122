package overrides

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/fleet/trouble"
	"envoy-rls/internal/limits/table"
)

// Poll each second, so that overrides spread within two.
const pollEvery = time.Second

// An override with less than this left is not put back: the board may have dropped it because its time is up there.
const lastMoments = 2 * time.Second

// Store keeps an engine's overrides in step with a board.
//
// An override ends only when its time is up, or when a table says that it was removed or replaced. So one that the board has
// lost stays in force and is put back, and one that an old backup brings back stays ended. While the board cannot be read, the
// last known ones stay in force until they expire.
type Store struct {
	board  board.Board
	ended  *tables.Own // has a row for each instance that ended early, until its time would have been up
	engine *engine.Engine
	log    *zap.Logger

	reading, decoding, mending, setting, removing *trouble.Log

	mu        sync.Mutex // held across a trip to the board, so that an old reading cannot undo a new change
	endedRead bool       // since the board last changed
	latest    uint64     // the greatest sequence seen
	known     atomic.Pointer[[]Override]
}

// NewStore returns a store that knows no overrides yet. ended is a table for its use alone.
func NewStore(board board.Board, ended *tables.Own, e *engine.Engine, log *zap.Logger) *Store {
	s := &Store{
		board: board, ended: ended, engine: e, log: log,
		reading: trouble.NewLog(log,
			"Cannot read the overrides, so those set or removed on other replicas do not reach this one", "Overrides are read again"),
		decoding: trouble.NewLog(log,
			"Cannot understand a stored override, so it is not in force here", "All stored overrides are understood again"),
		mending:  trouble.NewLog(log, "Cannot put the stored overrides right, so new replicas may differ", "The stored overrides are right again"),
		setting:  trouble.NewLog(log, "Cannot store an override, so it is not in force", "Overrides are stored again"),
		removing: trouble.NewLog(log, "Cannot remove an override, so it stays in force", "Overrides are removed again"),
	}
	s.known.Store(new([]Override))
	return s
}

// Run follows the board until ctx ends.
func (s *Store) Run(ctx context.Context) {
	for tick := time.Tick(pollEvery); ; {
		_ = s.Refresh(ctx) // It has been logged, and the next reading makes up for this one.
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

// Refresh reads the board now, and puts it right if it has lost changes.
func (s *Store) Refresh(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refresh(ctx)
}

func (s *Store) refresh(ctx context.Context) error {
	stored, err := s.read(ctx)
	known := s.List()
	if err != nil {
		s.enforce(known)
		return err
	}
	// The table is read after the board and written before it, so it has whatever was taken off on purpose.
	differs := func(o Override) bool { return !stored.has(&o) }
	if !s.endedRead || len(known) != len(stored) || slices.ContainsFunc(known, differs) {
		s.endedRead = s.ended.Refresh(ctx) == nil
	}
	inForce := byID{}
	for _, o := range slices.AppendSeq(known, maps.Values(stored)) {
		if _, ended := s.ended.Rows().Get(o.instance()); !ended && o.sequence >= inForce[o.ID].sequence {
			inForce[o.ID] = o
		}
	}
	s.enforce(slices.Collect(maps.Values(inForce)))
	if s.endedRead {
		s.mending.Record(ctx, s.mend(ctx, stored, inForce))
	}
	return nil
}

type byID map[string]Override

func (all byID) has(o *Override) bool {
	own, has := all[o.ID]
	return has && own.sequence == o.sequence
}

func (s *Store) read(ctx context.Context) (byID, error) {
	notes, err := s.board.Read(ctx)
	s.reading.Record(ctx, err)
	if err != nil {
		return nil, err
	}
	stored := byID{}
	var unreadable error // One such note must not cancel the others.
	for _, note := range notes {
		if o, err := fromNote(note, time.Now()); err != nil {
			unreadable = err
		} else {
			o.mask(desc.Viewer{InForce: s.engine.InForce})
			stored[o.ID] = o
		}
	}
	s.decoding.Record(ctx, unreadable)
	return stored, nil
}

// mend makes the board hold the overrides in force. If that undoes a change made meanwhile, its replica mends that in turn.
func (s *Store) mend(ctx context.Context, stored, inForce byID) error {
	for id := range stored {
		if _, stays := inForce[id]; stays {
			continue
		}
		if err := s.board.Remove(ctx, id); err != nil {
			return err
		}
	}
	for _, o := range inForce {
		left := time.Until(o.Expires)
		if stored.has(&o) || left < lastMoments {
			continue
		}
		if err := s.post(ctx, &o, left); err != nil {
			return err
		}
		s.log.Warn("Redis had lost an override, and this replica has put it back", o.LogFields()...)
	}
	return nil
}

func (s *Store) post(ctx context.Context, o *Override, ttl time.Duration) error {
	note, err := o.note(ttl)
	if err != nil {
		return err
	}
	return s.board.Post(ctx, note)
}

// end records that the override in force with this ID, if there is one, has ended early.
func (s *Store) end(ctx context.Context, id string) error {
	for _, o := range s.List() {
		if o.ID == id {
			record := table.Note(o.instance(), "", o.Expires)
			return s.ended.Edit(ctx, func(*table.Table) ([]table.Record, error) { return []table.Record{record}, nil })
		}
	}
	return nil
}

// List returns the overrides in force here, by domain and descriptor.
func (s *Store) List() []Override {
	now := time.Now()
	return slices.DeleteFunc(append([]Override{}, *s.known.Load()...), func(o Override) bool { return !now.Before(o.Expires) })
}

// Set puts o in force for ttl, here at once and elsewhere soon. It wins over the earlier ones, whichever replica took
// those. It returns o with its ID and expiry.
func (s *Store) Set(ctx context.Context, o Override, ttl time.Duration) (_ Override, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() { s.setting.Record(ctx, err) }()
	if err := s.refresh(ctx); err != nil {
		return Override{}, fmt.Errorf("read the overrides: %w", err)
	}
	o.ID = ID(o.Digest, o.Limit)
	o.sequence = max(uint64(time.Now().UnixMilli()), s.latest+1)
	if err := s.post(ctx, &o, ttl); err != nil {
		return Override{}, fmt.Errorf("store the override: %w", err)
	}
	o.Expires = time.Now().Add(ttl)
	s.mending.Record(ctx, s.end(ctx, o.ID)) // Until this one ends, its sequence keeps the replaced one out in any case.
	s.enforce(append(s.without(o.ID), o))
	return o, nil
}

// Remove ends an override, here at once and elsewhere soon.
func (s *Store) Remove(ctx context.Context, id string) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() { s.removing.Record(ctx, err) }()
	if err := s.refresh(ctx); err != nil {
		return fmt.Errorf("read the overrides: %w", err)
	}
	if err := s.end(ctx, id); err != nil {
		return fmt.Errorf("remove the override: %w", err)
	}
	s.enforce(s.without(id))
	s.mending.Record(ctx, s.board.Remove(ctx, id))
	return nil
}

func (s *Store) without(id string) []Override {
	return slices.DeleteFunc(s.List(), func(o Override) bool { return o.ID == id })
}

func (s *Store) enforce(overrides []Override) {
	slices.SortFunc(overrides, func(a, b Override) int {
		return cmp.Or(cmp.Compare(a.Domain, b.Domain), cmp.Compare(a.Descriptor, b.Descriptor), cmp.Compare(a.ID, b.ID))
	})
	forEngine := make([]engine.Override, len(overrides))
	for i := range overrides {
		forEngine[i] = overrides[i].forEngine()
		s.latest = max(s.latest, overrides[i].sequence)
	}
	s.engine.SetOverrides(forEngine)
	s.logChanges(*s.known.Swap(&overrides), overrides)
}

func (s *Store) logChanges(before, after []Override) {
	effects := map[string]string{}
	for _, o := range before {
		effects[o.ID] = o.Effect()
	}
	for _, o := range after {
		if effects[o.ID] != o.Effect() {
			s.log.Info("Override in force", o.LogFields()...)
		}
		delete(effects, o.ID)
	}
	for _, o := range before {
		if _, gone := effects[o.ID]; gone {
			s.log.Info("Override ended", o.LogFields()...)
		}
	}
}

// LogFields describes the override in a log.
func (o *Override) LogFields() []zap.Field {
	return []zap.Field{
		zap.String("id", o.ID), zap.String("domain", o.Domain), zap.String("descriptor", o.Descriptor),
		zap.String("effect", o.Effect()), zap.Time("expires", o.Expires),
	}
}
