package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/gaps"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/store"
)

// UsageRequest asks for the usage of one descriptor, or of one for each row of a table.
type UsageRequest struct {
	Target
	Previous bool `json:"previous,omitempty"`

	// Table has the descriptor's value "@" + Table stand for each row. Without it no value is special, so a caller that
	// passes on a value from its own user cannot be made to list a table.
	Table string `json:"table,omitempty"`
	After string `json:"after,omitempty"` // the Next of the page before
}

// Usage is the answer for a descriptor, or for one page of a table's rows.
type Usage struct {
	Lines []UsageLine `json:"usage"`
	Next  string      `json:"next,omitempty"`  // if rows remain
	Hints []string    `json:"hints,omitempty"` // if the first descriptor is unmatched

	Warning string `json:"warning,omitempty"`
}

// UsageLine is one limit's count of one descriptor or, with Used nil, says in its notes why there is none.
type UsageLine struct {
	Descriptor string `json:"descriptor"`
	Value      string `json:"value,omitempty"` // of the row
	Group      string `json:"group,omitempty"`
	Limit      string `json:"limit,omitempty"`

	Used        *int64    `json:"used"`
	Amount      *int64    `json:"amount"`    // nil too if Unlimited
	Remaining   *int64    `json:"remaining"` // likewise; not negative
	Unlimited   bool      `json:"unlimited,omitempty"`
	WindowStart time.Time `json:"window_start,omitzero"`
	WindowEnd   time.Time `json:"window_end,omitzero"`
	Notes       []string  `json:"notes,omitempty"` // docs/usage.md lists them
}

// Usage reads a descriptor's usage, or a page of a table's.
func (c Client) Usage(ctx context.Context, q UsageRequest) (Usage, error) {
	return postJSON[Usage](ctx, c, "usage", q)
}

const (
	usagePage = 10_000 // rows in an answer; each answer takes a pass over the table
	usageStep = 256    // rows that are read again if Redis is late
)

// usageWaits come between the attempts at a step. A long export meets a busy moment sooner or later.
var usageWaits = []time.Duration{10 * time.Millisecond, 100 * time.Millisecond, time.Second}

func (s *server) usage(r *http.Request, q UsageRequest) (answer Usage, err error) {
	call, err := s.counted(q.Target)
	if err != nil {
		return answer, err
	}
	descriptors, rows := call.Descriptors, make([]table.Row, 1)
	if q.Table != "" {
		if rows, answer.Next, err = s.pageOf(r.Context(), q); err != nil {
			return answer, err
		}
		if descriptors, err = forEachRow(call.Descriptors[0], q.Table, rows); err != nil {
			return answer, err
		}
	}
	missing, err := s.Gaps.Read(r.Context())
	if err != nil {
		answer.Warning = "Cannot read from when usage is missing, so a count may be partial without saying so: " + err.Error()
	}
	view := usageView{previous: q.Previous, allShadow: s.ShadowMode, missing: missing}
	answer.Lines = make([]UsageLine, 0, len(rows))
	for start := 0; start < len(rows); start += usageStep {
		step := descriptors[start:min(start+usageStep, len(rows))]
		readings, err := s.readUsage(r.Context(), call.Domain, step)
		if err != nil {
			return Usage{}, err
		}
		if start == 0 && readings[0].Match == engine.Unmatched {
			answer.Hints = hintsFor(s.Engine.Rules(), s.tablesNow(), &limits.Call{Domain: call.Domain, Descriptors: step[:1]})
		}
		for i, reading := range readings {
			answer.Lines = view.appendUsage(answer.Lines, lineOf(&step[i], rows[start+i]), reading)
		}
	}
	return answer, nil
}

// pageOf returns the first rows after q.After, by value. It holds two pages at most, however large the table is.
func (s *server) pageOf(ctx context.Context, q UsageRequest) (rows []table.Row, next string, err error) {
	// If Redis fails, this replica's copy will do: it is the one in force, and the counters may still be readable.
	t, err := s.Tables.Get(ctx, q.Table)
	if t == nil && !errors.Is(err, tables.ErrNoTable) {
		return nil, "", tableError(err)
	}
	if t == nil || t.Len() == 0 {
		return nil, "", fail(http.StatusNotFound, "there is no table %.80q, or it has no rows", q.Table)
	}
	trim := func() {
		if slices.SortFunc(rows, func(a, b table.Row) int { return strings.Compare(a.Value, b.Value) }); len(rows) > usagePage {
			rows, next = rows[:usagePage], rows[usagePage-1].Value
		}
	}
	for row := range t.All {
		if row.Value > q.After && (next == "" || row.Value < next) {
			if rows = append(rows, row); len(rows) == 2*usagePage {
				trim()
			}
		}
	}
	trim()
	return rows, next, nil
}

// maxRowDescriptor bounds the descriptor that is repeated for each row, and so the size of a page.
const maxRowDescriptor = 1024

func forEachRow(d limits.Descriptor, name string, rows []table.Row) ([]limits.Descriptor, error) {
	stands := func(e limits.Entry) bool { return e.Value == "@"+name }
	at := slices.IndexFunc(d.Entries, stands)
	if at < 0 || slices.ContainsFunc(d.Entries[at+1:], stands) {
		return nil, fail(http.StatusBadRequest, "exactly one of the descriptor's values must be %.80q", "@"+name)
	}
	if n := len(limits.FormatEntries(d.Entries)); n > maxRowDescriptor {
		return nil, fail(http.StatusBadRequest, "the descriptor has %d bytes; with a table, want at most %d", n, maxRowDescriptor)
	}
	all := make([]limits.Descriptor, len(rows))
	for i, row := range rows {
		d.Entries = slices.Clone(d.Entries)
		d.Entries[at].Value, all[i] = row.Value, d
	}
	return all, nil
}

func (s *server) readUsage(ctx context.Context, domain string, descriptors []limits.Descriptor) ([]engine.UsageReading, error) {
	for attempt := 0; ctx.Err() == nil; attempt++ {
		readings, err := s.Engine.Usage(domain, descriptors, time.Now())
		if !errors.Is(err, store.ErrLate) || attempt == len(usageWaits) {
			return readings, err
		}
		time.Sleep(usageWaits[attempt])
	}
	return nil, ctx.Err()
}

// lineOf returns what all of a descriptor's lines have in common. Without a table, the row is zero.
func lineOf(d *limits.Descriptor, row table.Row) UsageLine {
	line := UsageLine{Descriptor: limits.FormatEntries(d.Entries), Value: row.Value, Group: row.Group}
	if row.Expired(time.Now()) {
		line = line.noting("row_expired")
	}
	if strings.Contains(row.Value, "/") {
		if _, isRange := table.ParseRange(row.Value); isRange {
			line = line.noting("range")
		}
	}
	return line
}

// usageView turns readings into lines.
type usageView struct {
	previous, allShadow bool
	missing             gaps.Spans
}

// appendUsage appends at least one line.
func (v usageView) appendUsage(lines []UsageLine, common UsageLine, reading engine.UsageReading) []UsageLine {
	if len(reading.Limits) == 0 {
		return append(lines, common.noting(reading.Match.String()))
	}
	before := len(lines)
	for _, u := range reading.Limits {
		line := common
		line.Limit = u.Limit.Label()
		switch {
		case !v.previous:
			lines = append(lines, v.counting(line, u, u.Current))
		case u.Previous != nil:
			lines = append(lines, v.counting(line, u, *u.Previous))
		case u.Limit.Retain > 0:
			lines = append(lines, line.noting("retention_over"))
		}
	}
	if len(lines) == before {
		return append(lines, common.noting("not_retained"))
	}
	return lines
}

func (v usageView) counting(l UsageLine, u engine.Usage, c engine.Count) UsageLine {
	l.Used, l.WindowStart, l.WindowEnd = new(int64(c.Used)), c.Start, c.End
	if l.Unlimited = u.Unlimited; !l.Unlimited {
		l.Amount = new(int64(u.Amount))
		l.Remaining = new(max(*l.Amount-*l.Used, 0))
	}
	if u.Limit.Shared() {
		l = l.noting("shared")
	}
	if u.Limit.Shadow || v.allShadow {
		l = l.noting("shadow_mode")
	}
	if v.missing.Overlap(spanOf(u.Limit, c)) {
		l = l.noting("partial")
	}
	return l
}

// spanOf returns the time from which usage is part of a count.
func spanOf(l *limits.Limit, c engine.Count) (start, end time.Time) {
	now := time.Now()
	switch traits := l.Algorithm.Traits(); {
	case traits.Calendar && !c.End.IsZero():
		return c.Start, c.End
	case traits.Places:
		return now.Add(-l.Lease), now.Add(time.Second)
	default: // As long as it takes for all of the capacity to come back.
		periods := float64(l.Capacity()) / float64(max(l.Amount, 1))
		return now.Add(-time.Duration(min(periods*float64(l.Period()), float64(limits.MaxPeriod)))), now.Add(time.Second)
	}
}

func (l UsageLine) noting(note string) UsageLine {
	l.Notes = append(slices.Clip(l.Notes), note)
	return l
}
