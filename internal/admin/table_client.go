package admin

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"envoy-rls/internal/fleet/tables"
)

func tableRoute(name string) string { return "tables/" + url.PathEscape(name) }

// Tables lists the tables.
func (c Client) Tables(ctx context.Context) (Tables, error) {
	return send[Tables](ctx, c, http.MethodGet, "tables", nil)
}

// Rows returns all of a table's rows.
func (c Client) Rows(ctx context.Context, name string) (TableRows, error) {
	c.timeout = syncTimeout
	return send[TableRows](ctx, c, http.MethodGet, tableRoute(name), nil)
}

// Row returns the row that a descriptor's value has, if any. An address may have that of a range.
func (c Client) Row(ctx context.Context, name, value string) (TableRows, error) {
	return send[TableRows](ctx, c, http.MethodGet, tableRoute(name)+"?value="+url.QueryEscape(value), nil)
}

// SyncTable makes a table equal to a file.
func (c Client) SyncTable(ctx context.Context, name string, file TableFile, data io.Reader, options tables.SyncOptions) (Synced, error) {
	c.timeout = syncTimeout
	query := url.Values{"file": {file.Name}, "dry_run": {strconv.FormatBool(options.DryRun)}, "force": {strconv.FormatBool(options.Force)}}
	if file.Format.List {
		query.Set("list", "true")
	}
	for column, heading := range file.Format.Columns {
		query.Add("column", column+"="+heading)
	}
	return send[Synced](ctx, c, http.MethodPut, tableRoute(name)+"?"+query.Encode(), data)
}

// SetRow adds a row, or replaces the one of its value.
func (c Client) SetRow(ctx context.Context, name string, q RowRequest) (RowChange, error) {
	return postJSON[RowChange](ctx, c, tableRoute(name)+"/rows", q)
}

// RemoveRow removes the row that has exactly this value.
func (c Client) RemoveRow(ctx context.Context, name, value string) (RowChange, error) {
	return send[RowChange](ctx, c, http.MethodDelete, tableRoute(name)+"/rows?value="+url.QueryEscape(value), nil)
}
