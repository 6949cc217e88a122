package ruletest

import (
	"net/http"
	"strings"
	"time"

	"envoy-rls/internal/config/tablefile"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/policy"
)

// response is how a step's requests to a list end.
type response struct {
	policy.Response
	after time.Duration
}

func readResponse(n yamlfile.Node) response {
	m := n.Map()
	m.Allow("status", "after", "cost", "input_tokens", "output_tokens", "cached_tokens")
	r := response{Response: policy.Response{Status: http.StatusOK}, after: m.Get("after").Duration()}
	if status := m.Get("status"); status.Given() && status.Text() == none {
		r.Status = 0
	} else if status.Given() {
		r.Status = int(status.Uint(100, 599))
	}
	if cost := m.Get("cost"); cost.Given() {
		r.HeaderCost = new(cost.Uint(0, limits.MaxAmount))
	}
	input, output, cached := m.Get("input_tokens"), m.Get("output_tokens"), m.Get("cached_tokens")
	if input.Given() || output.Given() || cached.Given() {
		r.Usage = &policy.Tokens{Input: input.Uint(0, limits.MaxAmount), Output: output.Uint(0, limits.MaxAmount), Cached: cached.Uint(0, limits.MaxAmount)}
	}
	return r
}

// readTables reads tables that are written out as CSV.
func readTables(n yamlfile.Node) map[string]*table.Table {
	tables := map[string]*table.Table{}
	for _, field := range n.Map().Fields {
		if err := table.CheckName(field.Name()); err != nil {
			field.Errorf("%v", err)
		}
		if !field.IsBlock() {
			field.Errorf("write the table's CSV on the lines below, after a |; for a file, give --table %s=FILE", field.Name())
			continue
		}
		sheet := tablefile.Read(field.Name(), strings.NewReader(field.Text()), tablefile.Format{})
		for _, p := range sheet.Check(limits.NewRuleSet(), field.Name()).Errors() {
			field.Errorf("%s: %s", p.Source, p.Message)
		}
		tables[field.Name()] = sheet.Table
	}
	return tables
}
