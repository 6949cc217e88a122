// Package tables keeps a replica's copies of the tables in step with a store that all replicas share, and makes changes
// to them. It knows neither Redis nor CSV nor HTTP.
//
// An edit of one row also stores its time, as the removal of a value that no row can have. When Redis has lost data,
// two copies may each have edits that the other lacks, and those times merge them. The latest 10,000 are kept.
//
// All else that must outlast a loss of Redis's data is in tables too, whose names start with a dot. These have a row
// for each:
//
//   - .ended-overrides: Override that was removed or replaced before its time. One that is missing from overrides
//     without such a row is put back
//   - .top-ups: Top-up, and --id that has been used. topups/topup.go has the format
//   - .gaps: Span of time from which usage is missing
package tables

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/limits/table"
)

const (
	pollEvery = 500 * time.Millisecond // leaves most of the two seconds in which a change spreads for reading it

	startWait  = 30 * time.Second // the longest that tables keep a new replica unready
	reloadWait = 5 * time.Second  // the longest that they hold up new rules
	keepUnused = 10 * time.Minute // how long the copy of a table that no rule uses outlasts its last use
)

// Options are the parts of a [Keeper].
type Options struct {
	Store   Store           // nil for a replica that is alone, whose copies are then all that there is
	Names   board.Board     // lists the tables that have rows, for people
	Enforce func(table.Set) // is told of every change, one at a time
	Log     *zap.Logger
}

// Keeper holds a copy of each table that the rules use, so that no call waits for one.
//
// It polls the store for changes, and puts each in force whole. While the store cannot be read the copies stay in force, and
// if it has lost a table, or the latest changes to one, they are put back. With rules that use no table it costs the
// store nothing. It is safe for concurrent use.
type Keeper struct {
	options Options
	wake    chan struct{}

	mu       sync.Mutex
	files    table.Set
	used     []string // the stored tables among those of the rules
	mirrors  map[string]*mirror
	lastUsed map[string]time.Time
	running  context.Context // nil before Run
	first    []*mirror       // of the rules that the replica started with
	started  time.Time
}

// New returns a keeper that has no tables yet.
func New(options Options) *Keeper {
	return &Keeper{options: options, wake: make(chan struct{}, 1), mirrors: map[string]*mirror{}, lastUsed: map[string]time.Time{}}
}

// Use takes the tables of rules that are about to come into force: the names of all, and those that come from files. While
// [Keeper.Run] runs it waits a little for any that are new, so that the rules do not find them unread.
func (k *Keeper) Use(names []string, files table.Set) {
	stored := slices.DeleteFunc(slices.Clone(names), files.Has)
	var mirrors []*mirror
	k.mu.Lock()
	for _, name := range stored {
		mirrors = append(mirrors, k.mirrorLocked(name, patience))
	}
	running := k.running
	if running == nil {
		k.first, k.started = mirrors, time.Now()
	}
	k.mu.Unlock()

	if running != nil {
		k.awaitTries(running, mirrors)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, rows := range files.All {
		before, _ := k.files.Get(name)
		files = files.With(name, rows.InPlaceOf(before, time.Now()))
	}
	k.files, k.used = files, stored
	k.enforceLocked()
}

func (k *Keeper) awaitTries(ctx context.Context, mirrors []*mirror) {
	select {
	case k.wake <- struct{}{}:
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, reloadWait)
	defer cancel()
	for _, m := range mirrors {
		select {
		case <-m.tried.Done():
		case <-ctx.Done():
		}
	}
}

// Starting reports whether the replica is still reading the tables that it started with, from a store that answers.
func (k *Keeper) Starting() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.first = slices.DeleteFunc(k.first, func(m *mirror) bool { return m.tried.Err() != nil })
	return len(k.first) > 0 && time.Since(k.started) < startWait
}

// Run follows the store until ctx ends. Each table is polled apart, so that a long reading holds up no other.
func (k *Keeper) Run(ctx context.Context) {
	k.mu.Lock()
	k.running = ctx
	k.mu.Unlock()
	var polls sync.WaitGroup
	defer polls.Wait()
	for tick := time.Tick(pollEvery); ; {
		for _, m := range k.followed() {
			select {
			case m.turn <- struct{}{}:
				polls.Go(func() {
					defer m.endTurn()
					_ = m.poll(ctx) // It has been logged.
				})
			default:
			}
		}
		select {
		case <-tick:
		case <-k.wake:
		case <-ctx.Done():
			return
		}
	}
}

// followed drops the copies that are no longer needed, and returns the rest.
func (k *Keeper) followed() []*mirror {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, name := range k.used {
		k.lastUsed[name] = time.Now()
	}
	for name, m := range k.mirrors {
		onlyCopy := m.store == nil && m.current.Load().rows.Len() > 0
		if time.Since(k.lastUsed[name]) > keepUnused && !onlyCopy {
			delete(k.mirrors, name)
			delete(k.lastUsed, name)
			k.enforceLocked()
		}
	}
	return slices.Collect(maps.Values(k.mirrors))
}

// mirrorLocked returns the copy of a stored table, which is unread if it is new.
func (k *Keeper) mirrorLocked(name string, patience time.Duration) *mirror {
	k.lastUsed[name] = time.Now()
	if m := k.mirrors[name]; m != nil {
		return m
	}
	k.mirrors[name] = newMirror(k.options.Store, name, k.options.Log, patience, k.enforce)
	return k.mirrors[name]
}

func (k *Keeper) enforce() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.enforceLocked()
}

func (k *Keeper) enforceLocked() {
	set := k.files
	for name, m := range k.mirrors {
		if own := m.current.Load(); own != nil && !k.files.Has(name) {
			set = set.With(name, own.rows)
		} else if slices.Contains(k.used, name) {
			set = set.With(name, nil)
		}
	}
	k.options.Enforce(set)
}
