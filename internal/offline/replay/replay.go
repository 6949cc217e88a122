// Package replay runs Envoy's access logs through the production engine, on the logs' own clock, and reports whom the
// rules would have refused.
//
// A line is unwrapped (wrapping.go), read as JSON or as text (textformat.go), and becomes a request (line.go). The
// requests of all logs are put in order of time (sort.go), a trial decides each
// under one set of rules (trial.go), and tallies count the verdicts. Memory goes with the live counters and with the lines
// in the sorting window, never with the length of a log: what is known of past clients is in bounded rosters.
//
// The package opens no file, prints nothing and touches no live counter.
package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"envoy-rls/internal/config"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/offline/explain"
)

// Log has a line for each request. It may be compressed with gzip, and come from a container's runtime or from kubectl.
type Log struct {
	Name string
	io.Reader
}

// Options say what to replay logs under, and how to read them.
type Options struct {
	Rules    config.Result
	Baseline *config.Result // earlier rules to compare with, or nil
	Format   Format
	Window   time.Duration // how far out of order a log's lines may be
	Rows     int           // how many clients each list names
}

// Run replays the logs as one stream of traffic, on counters that start unused.
func Run(ctx context.Context, logs []Log, o Options) (*Report, error) {
	if domain := o.Format.Domain; domain != "" && o.Rules.Rules.Domain(domain) == nil {
		return nil, errors.New(explain.UnknownDomain(o.Rules.Rules, domain).Text)
	}
	p, r := newParser(o.Format), newReplayer(o)
	if domain, lists := o.listsOf(); lists != nil {
		p.readAttributes(o.Rules.Rules.Domain(domain), lists)
	}
	late, err := inOrder(ctx, logs, p, o.Window, r.replay)
	if err != nil {
		return nil, err
	}
	if err := p.verify(); err != nil {
		return nil, err
	}
	report := r.report(o.Rows)
	report.Lines = p.lines
	report.Lines.Late = late.lines
	report.Notes = append(p.notes(), slices.Concat(late.notes(o.Window), o.notes(), report.Notes)...)
	return report, nil
}

// notes name the tables that rules use and that no file was given for.
func (o Options) notes() (notes []string) {
	names := o.Rules.Rules.Tables()
	if o.Baseline != nil {
		names = slices.Compact(slices.Sorted(slices.Values(append(names, o.Baseline.Rules.Tables()...))))
	}
	for _, name := range names {
		if t, _ := o.Rules.Tables.Get(name); t.Len() == 0 {
			notes = append(notes, fmt.Sprintf("the table %s is empty; give its rows with --table %[1]s=FILE", name))
		}
	}
	return notes
}

// replayer takes requests in order of time.
type replayer struct {
	trial      *trial
	comparison *comparison // nil without a baseline

	calls, refused int64
	first, last    time.Time
	tallies        *tallies
	unmatched      unmatched
}

func newReplayer(o Options) *replayer {
	r := &replayer{trial: newTrial(o.Rules), tallies: newTallies(o.Rules.Rules), unmatched: unmatched{rules: o.Rules}}
	if o.Baseline != nil {
		r.comparison = newComparison(*o.Baseline)
	}
	return r
}

func (r *replayer) replay(q *request) {
	v := r.trial.decide(q)
	defer v.Release()
	if r.calls, r.last = r.calls+1, q.at; r.calls == 1 {
		r.first = q.at
	}
	if v.Code == engine.Refused {
		r.refused++
	}
	r.tallies.count(r.calls, q, v)
	r.unmatched.count(q, v)
	if r.comparison != nil {
		r.comparison.count(q, v)
	}
}

func (r *replayer) report(rows int) *Report {
	report := &Report{Calls: r.calls, Refused: r.refused, From: r.first, To: r.last}
	report.Limits, report.IdleLimits = r.tallies.report(rows)
	report.Notes = append(r.unmatched.notes(), r.tallies.notes()...)
	if r.comparison != nil {
		report.Baseline = r.comparison.report(rows)
	}
	return report
}
