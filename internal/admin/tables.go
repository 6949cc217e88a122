package admin

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"envoy-rls/internal/config/tablefile"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/limits/table"
)

// Tables lists the tables that rules use or that have rows.
type Tables struct {
	Tables  []TableInfo `json:"tables"`
	Warning string      `json:"warning,omitempty"`
}

// TableInfo describes a table.
type TableInfo struct {
	tables.Info
	Used bool `json:"used"` // by a rule
}

// TableRows is a table's rows in the order of their values, or the one row for a value.
type TableRows struct {
	Table   string `json:"table"`
	Warning string `json:"warning,omitempty"`
	Rows    []Row  `json:"rows"` // Last, since showTable streams it.
}

// Row is a [table.Row] as the API shows it.
type Row struct {
	Value   string            `json:"value"`
	Group   string            `json:"group,omitempty"`
	Parent  string            `json:"parent,omitempty"`
	Starts  string            `json:"starts,omitempty"`
	Amounts map[string]Amount `json:"amounts,omitempty"` // by the limit's name
	Expires time.Time         `json:"expires,omitzero"`
	Expired bool              `json:"expired,omitempty"`
}

// Amount is a number in JSON, or "unlimited" for [table.Unlimited].
type Amount uint64

const unlimitedJSON = `"unlimited"`

// MarshalJSON implements [json.Marshaler].
func (a Amount) MarshalJSON() ([]byte, error) {
	if a == table.Unlimited {
		return []byte(unlimitedJSON), nil
	}
	return strconv.AppendUint(nil, uint64(a), 10), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (a *Amount) UnmarshalJSON(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 63)
	if *a = Amount(n); string(text) == unlimitedJSON {
		*a = table.Unlimited
	} else if err != nil {
		return fmt.Errorf(`%.40s is no amount: want a whole number or "unlimited"`, text)
	}
	return nil
}

// rowOf returns nil for a row without a value.
func rowOf(row table.Row, now time.Time) *Row {
	if row.Value == "" {
		return nil
	}
	shown := &Row{Value: row.Value, Group: row.Group, Parent: row.Parent, Starts: row.Starts.String(), Expires: row.Expires, Expired: row.Expired(now)}
	if row.HasAmounts() {
		shown.Amounts = map[string]Amount{}
	}
	for column, amount := range row.Amounts {
		shown.Amounts[column] = Amount(amount)
	}
	return shown
}

// Terms is [table.Row.Terms].
func (r *Row) Terms() string {
	row := table.Row{Group: r.Group, Parent: r.Parent, Expires: r.Expires}
	if r.Starts != "" {
		row.Starts, _ = tablefile.ParseStarts(r.Starts) // It is as the service wrote it.
	}
	for column, amount := range r.Amounts {
		row = row.WithAmount(column, uint64(amount))
	}
	if r.Expired {
		return row.Terms() + " (expired)"
	}
	return row.Terms()
}

const staleTables = "Cannot use Redis, so this is what this replica last knew: "

func (s *server) listTables(r *http.Request) (Tables, error) {
	infos, err := s.Tables.List(r.Context())
	answer, used := Tables{Tables: []TableInfo{}}, map[string]bool{}
	if err != nil {
		answer.Warning = staleTables + err.Error()
	}
	for _, name := range s.Engine.Rules().Tables() {
		used[name] = true
	}
	for _, info := range infos {
		answer.Tables = append(answer.Tables, TableInfo{info, used[info.Name]})
	}
	return answer, nil
}

// showTable writes row by row, since all of a large table as JSON would take several times the table's memory.
func (s *server) showTable(w http.ResponseWriter, r *http.Request) {
	name, err := tableName(r)
	var rows *table.Table
	if err == nil {
		rows, err = s.Tables.Get(r.Context(), name)
	}
	if rows == nil {
		writeError(w, tableError(err))
		return
	}
	answer, now := TableRows{Table: name, Rows: []Row{}}, time.Now()
	if err != nil {
		answer.Warning = staleTables + err.Error()
	}
	if query := r.URL.Query(); query.Has("value") {
		value := rowNamed(rows, query.Get("value"))
		inForce, _ := rows.Find(value, now)
		expired, _ := rows.Get(table.Canonical(value))
		if row := rowOf(cmp.Or(inForce, expired), now); row != nil {
			answer.Rows = append(answer.Rows, *row)
		}
		writeJSON(w, http.StatusOK, answer)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	const end = "]}"
	start, _ := json.Marshal(answer) // It holds only text.
	out, separator := bufio.NewWriter(w), ""
	_, _ = out.Write(start[:len(start)-len(end)]) // The writer keeps an error, which means that the client has left.
	encoder := json.NewEncoder(out)
	for row := range rows.Sorted {
		_, _ = out.WriteString(separator)
		if separator = ","; encoder.Encode(rowOf(row, now)) != nil {
			return
		}
	}
	_, _ = out.WriteString(end + "\n")
	_ = out.Flush()
}

func tableName(r *http.Request) (string, error) {
	if err := table.CheckName(r.PathValue("name")); err != nil {
		return "", fail(http.StatusBadRequest, "%v", err)
	}
	return r.PathValue("name"), nil
}

// tableError gives a status to the errors that are not Redis's.
func tableError(err error) error {
	switch refusal, refused := errors.AsType[tables.RefusalError](err); {
	case refused:
		return fail(http.StatusConflict, "%v", refusal)
	case errors.Is(err, tables.ErrBusy):
		return fail(http.StatusConflict, "%v; try again", tables.ErrBusy)
	case errors.Is(err, tables.ErrNoTable), errors.Is(err, tables.ErrNoRow):
		return fail(http.StatusNotFound, "%v", err)
	default:
		return err
	}
}

func (e evidence) unreadTables() *Finding {
	for _, name := range e.rules.Tables() {
		if _, read := e.tables.Get(name); !read {
			return &Finding{
				Severity: Critical, Summary: "This replica has not yet read the table " + name,
				Advice: "Failure modes answer for the descriptors that need it, and under local they pass. If Redis is up, the log gives the cause.",
			}
		}
	}
	return nil
}
