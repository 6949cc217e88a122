// Package gaps knows from which spans of time usage may be missing, because the store lost data or a replica dropped usage
// that it could not deliver. All replicas share that. It knows neither Redis nor which counters were hit.
//
// To notice a loss, each replica writes the time to a key on each shard every second. If that key has gone or gone
// back, the replica logs "Redis has lost data" and tells the others. Behind a proxy it writes one of 32 keys each
// second, and usage checks them all first. It cannot notice:
//
//   - a loss of less than what was written since that key was, as in most failovers;
//   - a loss while no replica is running, or single keys that are evicted or deleted.
package gaps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/fleet/trouble"
	"envoy-rls/internal/limits/table"
)

const (
	checkEvery = time.Second
	maxSpans   = 1000                 // past this, the two oldest become one
	keepFor    = 800 * 24 * time.Hour // longer than a year's window and its retained count
)

// Span is a stretch of time, with both its ends, in milliseconds since the epoch.
type Span struct{ From, To int64 }

// continues reports whether a span is part of the same trouble as an earlier one. A replica that is overloaded drops usage
// thousands of times a second, and must not spend its time on a list of them.
func (s Span) continues(earlier Span) bool {
	return earlier.From <= s.From && s.From < earlier.To+time.Second.Milliseconds()
}

// Spans are in order, and none touches another.
type Spans []Span

// Overlap reports whether any span meets the window from start until just before end.
func (spans Spans) Overlap(start, end time.Time) bool {
	return slices.ContainsFunc(spans, func(s Span) bool { return s.From < end.UnixMilli() && start.UnixMilli() <= s.To })
}

// with returns spans that cover more spans too.
func (spans Spans) with(more ...Span) (joined Spans) {
	all := slices.Concat(spans, more)
	slices.SortFunc(all, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	for i, s := range all {
		last := len(joined) - 1
		crowded := len(joined)+len(all)-i > maxSpans
		if last >= 0 && (s.From <= joined[last].To || crowded) {
			joined[last].To = max(joined[last].To, s.To)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// value names a span's row.
func (s Span) value() string { return fmt.Sprint(s.From, " ", s.To) }

func spansIn(rows *table.Table) Spans {
	var spans []Span
	for row := range rows.All {
		var s Span
		if _, err := fmt.Sscan(row.Value, &s.From, &s.To); err == nil {
			spans = append(spans, s)
		}
	}
	return Spans{}.with(spans...)
}

// Watch notices that the store has lost data.
type Watch interface {
	// Lost reports whether data was lost since it last said so, and if so after which time it was written. A thorough call looks
	// everywhere. Others may take turns, where that would cost much.
	Lost(ctx context.Context, thorough bool) (after time.Time, lost bool)
}

// Record is one replica's part in keeping the gaps. It is safe for concurrent use.
type Record struct {
	stored  *tables.Own
	watch   Watch
	log     *zap.Logger
	writing *trouble.Log

	flushing sync.Mutex // held across a trip to the store
	mu       sync.Mutex
	unsent   Spans
}

// New returns a record that is kept in a table for its use alone. watch is nil if there is no store.
func New(stored *tables.Own, watch Watch, log *zap.Logger) *Record {
	return &Record{
		stored: stored, watch: watch, log: log,
		writing: trouble.NewLog(log, "Cannot record that usage is missing, so only this replica marks it as partial", "Missing usage is recorded again"),
	}
}

// Add records that usage from this span of time is missing. It does not wait: the others learn of it when the store answers.
func (r *Record) Add(from, to time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	span := Span{from.UnixMilli(), to.UnixMilli()}
	if n := len(r.unsent); n > 0 && span.continues(r.unsent[n-1]) {
		r.unsent[n-1].To = max(r.unsent[n-1].To, span.To)
	} else {
		r.unsent = r.unsent.with(span)
	}
}

func (r *Record) waiting() Spans {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.unsent)
}

// Run watches the store, and shares what is added, until ctx ends.
func (r *Record) Run(ctx context.Context) {
	for tick := time.Tick(checkEvery); ; {
		r.check(ctx, false)
		r.Flush(ctx)
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

func (r *Record) check(ctx context.Context, thorough bool) {
	if r.watch == nil {
		return
	}
	if after, lost := r.watch.Lost(ctx, thorough); lost {
		r.Add(after, time.Now())
		r.log.Warn("Redis has lost data, so counts are short and usage marks them as partial", zap.Time("written_after", after))
	}
}

// Flush shares what has been added. What the store does not take waits for the next time.
func (r *Record) Flush(ctx context.Context) {
	r.flushing.Lock()
	defer r.flushing.Unlock()
	sent := r.waiting()
	if len(sent) == 0 {
		return
	}
	err := r.stored.Edit(ctx, func(rows *table.Table) ([]table.Record, error) {
		next := new(table.Table).Edit()
		for _, s := range spansIn(rows).with(sent...) {
			next.Apply(table.Note(s.value(), "", time.UnixMilli(s.To).Add(keepFor)))
		}
		return slices.Collect(rows.ChangesTo(next.Table())), nil
	})
	r.writing.Record(ctx, err)
	if err != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unsent = slices.DeleteFunc(r.unsent, func(s Span) bool { return slices.Contains(sent, s) })
}

// Read returns the gaps as of now. If the store fails, it returns the error and those that this replica knows of.
func (r *Record) Read(ctx context.Context) (Spans, error) {
	r.check(ctx, true)
	unsent := r.waiting()
	err := r.stored.Refresh(ctx)
	return spansIn(r.stored.Rows()).with(unsent...), err
}
