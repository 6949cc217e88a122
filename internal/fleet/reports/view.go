package reports

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"envoy-rls/internal/feed"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/telemetry/top"
)

// goneAfter is how long a replica may be silent and still count as running.
const goneAfter = 4 * reportEvery

// View is the sum of the replicas' reports.
type View struct {
	Err     error    // why the others' reports could not be read; the view is then of this replica alone
	Members []Member // that are running: this one, then the others by name

	Called bool // some replica has had a call since it started

	Keys    top.Report // the tallies of all
	Traffic *Traffic
	Notices []feed.Notice // of the last minute, from each replica that has them

	cutReports int              // that may lack some limits
	inCut      map[LimitKey]int // how many of those have each limit
}

// Exact reports whether a limit's series, or its having none, is the whole truth about the replicas in view.
func (v *View) Exact(limit LimitKey) bool { return v.inCut[limit] == v.cutReports }

// Member is a running replica.
type Member struct {
	Replica
	Calls, Refused uint64 // in the last minute

	reported time.Time
}

func (f *Fleet) gather(ctx context.Context) *View {
	notes, err := f.options.Board.Read(ctx)
	f.reading.Record(ctx, err)
	now := time.Now()
	// The series end with the last step that all have had time to report.
	v := &View{Err: err, Traffic: newTraffic(stepAt(now.Add(-reportEvery/2)) - 1), inCut: map[LimitKey]int{}}
	v.add(f.report(), true)
	var unreadable error // One such report must not hide the others.
	for _, note := range notes {
		if note.Name == f.id {
			continue
		}
		if r, err := decode(note.Body); err != nil {
			unreadable = err
		} else {
			v.add(r, reportLife-note.TTL < goneAfter)
		}
	}
	if err == nil {
		f.decoding.Record(ctx, unreadable)
	}
	v.dropRestarted()
	slices.SortFunc(v.Members[1:], func(a, b Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.Started.Compare(b.Started)) })
	return v
}

// dropRestarted leaves out each other replica that has been silent since one of its name started. It was killed, and so
// could not say that it has gone.
func (v *View) dropRestarted() {
	all := slices.Clone(v.Members)
	others := slices.DeleteFunc(v.Members[1:], func(old Member) bool {
		return slices.ContainsFunc(all, func(m Member) bool {
			return m.Name == old.Name && m.Started.After(old.Started) && m.Started.After(old.reported)
		})
	})
	v.Members = v.Members[:1+len(others)]
}

func (v *View) add(r *report, running bool) {
	v.Traffic.add(r.Traffic)
	v.Keys, v.Called = v.Keys.Add(r.Top), v.Called || r.Called
	if !r.Traffic.AllLimits && r.Traffic.Calls != (Series{}) {
		v.cutReports++
		for key := range r.Traffic.Limits {
			v.inCut[key]++
		}
	}
	if running {
		v.Notices = append(v.Notices, r.Notices...)
		own := newTraffic(v.Traffic.End)
		own.add(&Traffic{End: r.Traffic.End, Calls: r.Traffic.Calls, Failures: r.Traffic.Failures})
		calls := own.Calls.Last(time.Minute)
		v.Members = append(v.Members, Member{r.Replica, calls.Total(), calls[Refused] + own.Failures.Last(time.Minute)[Refused], r.Made})
	}
}

// ErrCrowded says that a view of the last hour may lack some replicas.
var ErrCrowded = fmt.Errorf("%d replicas have reported in the last hour, and there is no room for more", board.MaxNotes)

// LongKeys returns the tallies of all replicas over the [top.LongWindow]. With an error, it has those that could be read.
func (f *Fleet) LongKeys(ctx context.Context) (top.Report, error) {
	keys := f.options.Top.LongReport()
	notes, err := f.options.LongBoard.Read(ctx)
	for _, note := range notes {
		if r, err := decode(note.Body); err == nil && note.Name != f.id {
			keys = keys.Add(r.Top)
		}
	}
	if len(notes) >= board.MaxNotes {
		err = ErrCrowded
	}
	return keys, err
}
