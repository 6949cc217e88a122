package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/secret"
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

	// Values has the descriptor's value "@-" stand for each of these, of which there may be [UsagePage].
	Values []string `json:"values,omitempty"`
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
	Notes       []string  `json:"notes,omitempty"` // docs/plans.md lists them
}

// Usage reads a descriptor's usage, or a page of a table's.
func (c Client) Usage(ctx context.Context, q UsageRequest) (Usage, error) {
	return postJSON[Usage](ctx, c, "usage", q)
}

// UsagePage is the most rows or values in an answer. Each answer for a table takes a pass over it.
const UsagePage = 10_000

// usageStep is how many of them are read again if Redis is late.
const usageStep = 256

// usageWaits come between the attempts at a step. A long export meets a busy moment sooner or later.
var usageWaits = []time.Duration{10 * time.Millisecond, 100 * time.Millisecond, time.Second}

func (s *server) usage(r *http.Request, q UsageRequest) (answer Usage, err error) {
	call, err := s.counted(q.Target)
	if err != nil {
		return answer, err
	}
	descriptors, rows := call.Descriptors, make([]table.Row, 1)
	if q.Table != "" || len(q.Values) > 0 {
		if rows, answer.Next, err = s.pageOf(r.Context(), q); err != nil {
			return answer, err
		}
		if descriptors, err = s.forEachRow(r.Context(), q, rows); err != nil {
			return answer, err
		}
	}
	missing, err := s.Gaps.Read(r.Context())
	if err != nil {
		answer.Warning = "Cannot read from when usage is missing, so a count may be partial without saying so: " + err.Error()
	}
	domain, tables := s.Engine.Rules().Domain(call.Domain), s.tablesNow()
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
			line := s.lineOf(call.Domain, &step[i], rows[start+i])
			if domain.Locates(&step[i], tables) != nil {
				answer.Lines = append(answer.Lines, line.noting("digest_only"))
				continue
			}
			answer.Lines = view.appendUsage(answer.Lines, line, reading)
		}
	}
	return answer, nil
}

// pageOf returns the first rows after q.After, by value. It holds two pages at most, however large the table is.
func (s *server) pageOf(ctx context.Context, q UsageRequest) (rows []table.Row, next string, err error) {
	if len(q.Values) > 0 {
		rows, err = q.asRows()
		return rows, "", err
	}
	// If Redis fails, this replica's copy will do: it is the one in force, and the counters may still be readable.
	t, err := s.Tables.Get(ctx, q.Table)
	if t == nil && !errors.Is(err, tables.ErrNoTable) {
		return nil, "", tableError(err)
	}
	if t == nil || t.Len() == 0 {
		return nil, "", fail(http.StatusNotFound, "there is no table %.80q, or it has no rows", q.Table)
	}
	trim := func() {
		if slices.SortFunc(rows, func(a, b table.Row) int { return strings.Compare(a.Value, b.Value) }); len(rows) > UsagePage {
			rows, next = rows[:UsagePage], rows[UsagePage-1].Value
		}
	}
	for row := range t.All {
		if row.Value > q.After && (next == "" || row.Value < next) {
			if rows = append(rows, row); len(rows) == 2*UsagePage {
				trim()
			}
		}
	}
	trim()
	return rows, next, nil
}

// asRows returns a row for each of the values, with nothing else in it.
func (q *UsageRequest) asRows() ([]table.Row, error) {
	if q.Table != "" || len(q.Values) > UsagePage {
		return nil, fail(http.StatusBadRequest, "give either a table or at most %d values", UsagePage)
	}
	rows := make([]table.Row, len(q.Values))
	for i, value := range q.Values {
		if err := table.CheckText(value); err != nil {
			return nil, fail(http.StatusBadRequest, "value %d %v", i+1, err)
		}
		rows[i].Value = value
	}
	return rows, nil
}

// maxRowDescriptor bounds the descriptor that is repeated for each row, and so the size of a page.
const maxRowDescriptor = 1024

func (s *server) forEachRow(ctx context.Context, q UsageRequest, rows []table.Row) ([]limits.Descriptor, error) {
	call, err := q.Call()
	if err != nil {
		return nil, err
	}
	domain, tables, name := s.Engine.Rules().Domain(q.Domain), s.tablesNow(), cmp.Or(q.Table, "-")
	d := call.Descriptors[0]
	d.Entries = domain.Unmasked(domain.Phased(d).Entries, tables)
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
		d.Entries[at].Value = row.Value
		if digest, isDigest := secret.ParseRow(row.Value); isDigest && q.Table != "" {
			d.Entries[at].Value = secret.Masked{Digest: digest}.StandIn()
		} else if q.Table == "" {
			d.Entries = domain.Unmasked(d.Entries, tables)
		}
		if ctx.Err() != nil { // Each mask may take a pass over a table.
			return nil, ctx.Err()
		}
		all[i] = domain.AsClient(d, tables)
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
