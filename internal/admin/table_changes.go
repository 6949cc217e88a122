package admin

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/config/tablefile"
	"envoy-rls/internal/desc"
	"envoy-rls/internal/fleet/history"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

const (
	syncTimeout = 5 * time.Minute // for sending a table's CSV

	// A sync has its table in memory, so large ones take turns. A small one, such as an urgent block, does not wait for them.
	smallSync     = 1 << 20 // bytes
	maxSmallSyncs = 2
)

// TableFile says what a sync is sent.
type TableFile struct {
	Name   string // for problems
	Format tablefile.Format
}

// Synced is what a sync did or, in a dry run, would do.
type Synced struct {
	Table string `json:"table"`
	tables.Difference
	DryRun   bool     `json:"dry_run,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// RowRequest asks for a row, in place of any that its value has.
type RowRequest struct {
	Value   string            `json:"value"`
	Group   string            `json:"group,omitempty"`
	Parent  string            `json:"parent,omitempty"`
	Starts  string            `json:"starts,omitempty"` // a date, perhaps with a time
	Amounts map[string]Amount `json:"amounts,omitempty"`
	For     string            `json:"for,omitempty"` // such as 24h or 30d; without it the row does not expire
}

// RowChange is a value's row before and after a change. Either is nil if it had none.
type RowChange struct {
	Table    string   `json:"table"`
	Before   *Row     `json:"before"`
	After    *Row     `json:"after"`
	Warnings []string `json:"warnings,omitempty"`
}

// slowly lets a request's body take longer than the port's own timeout. After an early answer it reads the body to its end,
// since closing on a caller who is still sending would reset the connection, and lose the answer.
func slowly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := http.NewResponseController(w)
		_, _ = c.SetReadDeadline(time.Now().Add(syncTimeout)), c.EnableFullDuplex() // Where these fail, the defaults stand.
		next.ServeHTTP(w, r)
		if c.Flush() == nil {
			_, _ = io.Copy(io.Discard, r.Body)
		}
	})
}

func (s *server) syncTable(r *http.Request) (answer Synced, err error) {
	if answer.Table, err = tableName(r); err != nil {
		return answer, err
	}
	options, file, err := syncQuery(r)
	if err != nil {
		return answer, err
	}
	if r.ContentLength > table.MaxBytes {
		return answer, fail(http.StatusRequestEntityTooLarge, "%v", tablefile.ErrTooLarge)
	}
	start, err := io.ReadAll(io.LimitReader(r.Body, smallSync))
	if err != nil {
		return answer, fail(http.StatusBadRequest, "the file broke off, so the table is unchanged: %v", err)
	}
	turns := s.smallSyncs
	if len(start) == smallSync {
		turns = s.largeSyncs
	}
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-r.Context().Done():
		return answer, r.Context().Err()
	}
	rules := s.Engine.Rules()
	sheet := tablefile.Read(file.Name, io.MultiReader(bytes.NewReader(start), r.Body), file.Format.For(rules, answer.Table))
	problems := sheet.Check(rules, answer.Table)
	for _, p := range problems {
		answer.Warnings = append(answer.Warnings, desc.Printable(p.String()))
	}
	if len(problems.Errors()) > 0 {
		return answer, fail(http.StatusUnprocessableEntity, "the file has errors, so the table is unchanged:\n%s", strings.Join(answer.Warnings, "\n"))
	}
	answer.Difference, err = s.Tables.Sync(r.Context(), answer.Table, sheet.Table, options)
	if answer.DryRun = options.DryRun; err == nil && !options.DryRun {
		s.recordTable(r, "Table synced", history.Change{Action: history.TableSynced, Table: answer.Table, Details: []string{answer.Difference.String()}})
	}
	return answer, tableError(err)
}

// syncQuery refuses what it does not know, or a misspelt dry run would be a real one.
func syncQuery(r *http.Request) (options tables.SyncOptions, file TableFile, err error) {
	query := r.URL.Query()
	switches := map[string]*bool{"dry_run": &options.DryRun, "force": &options.Force, "list": &file.Format.List}
	for name := range query {
		switch {
		case name == "file", name == "column":
		case switches[name] == nil:
			return options, file, fail(http.StatusBadRequest, "unknown parameter %.40q; want dry_run, force, list, column or file", name)
		default:
			*switches[name], err = strconv.ParseBool(query.Get(name))
			if err != nil {
				return options, file, fail(http.StatusBadRequest, "%s must be true or false", name)
			}
		}
	}
	for _, column := range query["column"] {
		if err := file.Format.AddColumn(column); err != nil {
			return options, file, fail(http.StatusBadRequest, "column: %v", err)
		}
	}
	if err := file.Format.Validate(); err != nil {
		return options, file, fail(http.StatusBadRequest, "%v", err)
	}
	file.Name = cmp.Or(query.Get("file"), "CSV")
	return options, file, nil
}

func (s *server) setRow(r *http.Request, q RowRequest) (answer RowChange, err error) {
	if answer.Table, err = tableName(r); err != nil {
		return answer, err
	}
	now := time.Now()
	row, doubt, err := q.row(now)
	if err != nil {
		return answer, err
	}
	if err := tablefile.CheckValue(s.Engine.Rules(), answer.Table, row.Value); err != nil {
		return answer, fail(http.StatusBadRequest, "the value %v", err)
	}
	if answer.Warnings = tablefile.Doubts(s.Engine.Rules(), answer.Table, row); doubt != "" {
		answer.Warnings = append(answer.Warnings, doubt)
	}
	before, err := s.Tables.Set(r.Context(), answer.Table, row)
	if err != nil {
		return answer, tableError(err)
	}
	answer.Before, answer.After = rowOf(before, now), rowOf(row, now)
	change := history.Change{Action: history.RowSet, Table: answer.Table, Value: row.Value, Details: []string{row.Terms()}}
	if answer.Before != nil {
		change.Details = append(change.Details, "was: "+answer.Before.Terms())
	}
	s.recordTable(r, "Row set", change)
	return answer, nil
}

// row reads the request as a line of CSV would be read.
func (q *RowRequest) row(now time.Time) (row table.Row, doubt string, err error) {
	if row.Value, doubt, err = tablefile.ParseValue(strings.TrimSpace(q.Value)); err != nil {
		return row, "", fail(http.StatusBadRequest, "the value %v", err)
	}
	if row.Group = strings.ToLower(strings.TrimSpace(q.Group)); row.Group != "" {
		if err := table.CheckText(row.Group); err != nil {
			return row, "", fail(http.StatusBadRequest, "the group %v", err)
		}
	}
	if parent := strings.TrimSpace(q.Parent); parent != "" {
		if row.Parent, _, err = tablefile.ParseValue(parent); err != nil {
			return row, "", fail(http.StatusBadRequest, "the parent %v", err)
		}
	}
	if starts := strings.TrimSpace(q.Starts); starts != "" {
		if row.Starts, err = tablefile.ParseStarts(starts); err != nil {
			return row, "", fail(http.StatusBadRequest, "starts %.40q %v", starts, err)
		}
	}
	if len(q.Amounts) > tablefile.MaxColumns {
		return row, "", fail(http.StatusBadRequest, "a row has at most %d amounts", tablefile.MaxColumns)
	}
	for limit, amount := range q.Amounts {
		if err := table.CheckText(limit); err != nil {
			return row, "", fail(http.StatusBadRequest, "the name of a limit %v", err)
		}
		if _, has := row.Amount(limit); has {
			return row, "", fail(http.StatusBadRequest, "the limit %.80q has two amounts", limit)
		}
		if amount != table.Unlimited && uint64(amount) > limits.MaxAmount {
			return row, "", fail(http.StatusBadRequest, `the amount of %.80q is more than %d; write that, or "unlimited"`, limit, limits.MaxAmount)
		}
		row = row.WithAmount(limit, uint64(amount))
	}
	if q.For != "" {
		lasts, err := limits.ParseDuration(q.For)
		if err != nil || lasts < time.Second {
			return row, "", fail(http.StatusBadRequest, "a row lasts for a second or more, such as 90s, 24h or 30d, not %.40q", q.For)
		}
		row.Expires = now.Add(lasts).Truncate(time.Millisecond).UTC()
	}
	return row, doubt, nil
}

func (s *server) removeRow(r *http.Request) (answer RowChange, err error) {
	if answer.Table, err = tableName(r); err != nil {
		return answer, err
	}
	value := table.Canonical(strings.TrimSpace(r.URL.Query().Get("value")))
	if value == "" {
		return answer, fail(http.StatusBadRequest, "give the value of the row to remove")
	}
	rows, _ := s.Tables.Get(r.Context(), answer.Table) // If that fails, so does the removal.
	value = rowNamed(rows, value)
	before, err := s.Tables.Remove(r.Context(), answer.Table, value)
	if err != nil {
		return answer, tableError(err)
	}
	answer.Before = rowOf(before, time.Now())
	s.recordTable(r, "Row removed", history.Change{
		Action: history.RowRemoved, Table: answer.Table, Value: value, Details: []string{"was: " + answer.Before.Terms()},
	})
	return answer, nil
}

func (s *server) recordTable(r *http.Request, message string, change history.Change) {
	change.Value = s.shownRow(change.Table, change.Value)
	fields := []zap.Field{zap.String("table", change.Table), zap.Strings("details", change.Details), zap.String("by", r.RemoteAddr)}
	if change.Value != "" && !s.HideValues {
		fields = append(fields, zap.String("value", desc.Printable(change.Value)))
	}
	s.Log.Warn(message, fields...)
	s.record(r, change)
}
