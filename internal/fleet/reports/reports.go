// Package reports lets any replica answer for all. Each posts a small report of itself, its traffic and its most refused
// keys on a shared board, and adds up the others' reports when an operator asks. A report is also its replica's heartbeat,
// by which the [Census] counts them. The package knows neither Redis nor HTTP.
package reports

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/trouble"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/telemetry/top"
)

const (
	// A view is at most reportEvery + viewLife stale. reportEvery divides Step.
	reportEvery = 2 * time.Second
	viewLife    = time.Second

	// reportLife keeps the counts of a replica that has gone for as long as they are in view.
	reportLife = top.Window

	// longEvery is how often a replica posts its keys of the last hour, if it has any. reportEvery divides it.
	longEvery = 10 * time.Second
)

// Options are the parts of a [Fleet].
type Options struct {
	Board      board.Board
	LongBoard  board.Board // for the keys of the last hour, which outlast the rest of a report
	WatchBoard board.Board // for the limits that operators are looking at
	Census     *Census     // may be nil
	Top        *top.Tracker
	Replica    func() Replica         // this one
	Rules      func() *limits.RuleSet // in force
	Logger     *zap.Logger            // may be nil
}

// Fleet is one replica's link to the others. It is safe for concurrent use.
type Fleet struct {
	options  Options
	id       string
	recorder *recorder
	watched  watched

	posting, reading, decoding *trouble.Log

	mu     sync.Mutex
	view   *View
	viewAt time.Time
}

// New returns a fleet that has reported nothing yet.
func New(options Options) *Fleet {
	log := cmp.Or(options.Logger, zap.NewNop())
	f := &Fleet{
		options: options, id: rand.Text(), recorder: newRecorder(options.Rules),
		posting: trouble.NewLog(log,
			"Cannot post this replica's report, so the others leave it out of top, the status page and their count of replicas",
			"Reports are posted again"),
		reading: trouble.NewLog(log,
			"Cannot read the other replicas' reports, so top and the status page show this replica alone", "Reports are read again"),
		decoding: trouble.NewLog(log,
			"Cannot understand a replica's report, so top and the status page leave it out", "All reports are understood again"),
	}
	return f
}

// Observe counts a decided call, here and in the tracker. It keeps no reference to its arguments.
func (f *Fleet) Observe(call *limits.Call, v *engine.Verdict, took time.Duration) {
	f.recorder.observe(v)
	f.options.Top.Observe(call, v, took)
}

// Run reports until ctx ends. It keeps to the wall clock, so that all replicas' steps cover the same seconds.
// It then posts a last report, so the board must stay open a little longer than ctx. To stop waiting for it, close it.
func (f *Fleet) Run(ctx context.Context) {
	short := newEncoder()
	long := &encoder{zip: short.zip, fit: MaxLimits}
	post := func(ctx context.Context, on board.Board, encoder *encoder, r *report, life time.Duration) error {
		var watched []LimitKey
		if len(r.Traffic.Limits) > encoder.fit { // Only a replica that has to choose among its limits reads that board.
			watched = f.readWatched(ctx)
		}
		body, err := encoder.encode(r, watched...)
		if err != nil {
			return err
		}
		return on.Post(ctx, board.Note{Name: f.id, Body: body, TTL: life})
	}
	for due := time.Now(); ; {
		err := post(ctx, f.options.Board, short, f.report(), reportLife)
		if err == nil && due.Truncate(longEvery).Equal(due) {
			if keys := f.options.Top.LongReport(); len(keys.Refused)+len(keys.Shadow)+len(keys.Unmatched) > 0 {
				// If this board alone is full, Top says so.
				_ = post(ctx, f.options.LongBoard, long, &report{Top: keys, Traffic: newTraffic(0)}, top.LongWindow)
			}
		}
		if err == nil {
			f.postWatched(ctx)
		}
		f.posting.Record(ctx, err) // There is no need to try again: the next report holds all that this one did.
		if f.options.Census != nil && (err == nil || errors.Is(err, board.ErrFull)) {
			f.options.Census.count(ctx, f.options.Board)
		}
		due = time.Now().Truncate(reportEvery).Add(reportEvery)
		select {
		case <-time.After(time.Until(due)):
			f.recorder.sample(due.Add(-reportEvery))
		case <-ctx.Done():
			f.recorder.reported.release(due.Add(longestSpread))
			f.recorder.sample(due.Add(-reportEvery))
			// With this life it is as old as the report of a replica that has gone. If it fails, the one before soon is.
			_ = post(context.WithoutCancel(ctx), f.options.Board, short, f.report(), reportLife-goneAfter)
			return
		}
	}
}

func (f *Fleet) report() *report {
	return &report{
		Replica: f.options.Replica(), Top: f.options.Top.Report(), Traffic: f.recorder.traffic.Load(), Called: f.recorder.called.Load(),
		Notices: f.recorder.notices.recent(), Made: time.Now(),
	}
}

// View returns the state of all replicas, which the caller must not change. However many ask, the board is read at
// most once a second.
func (f *Fleet) View(ctx context.Context) *View {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.viewAt) >= viewLife {
		f.view, f.viewAt = f.gather(context.WithoutCancel(ctx)), time.Now() // Others will share this reading.
	}
	return f.view
}
