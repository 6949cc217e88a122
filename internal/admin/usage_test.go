package admin

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/store"
)

const plans = `
domain: shop
descriptors:
  - {key: c, table: customers, group: pro, rate_limits: [{name: day, requests_per_unit: 2, unit: day}, {name: month, requests_per_unit: 9, unit: month, time_zone: UTC, retain: 5d}]}
  - {key: c, table: customers, group: free, shadow_mode: true, rate_limit: {name: all, requests_per_unit: 2, unit: day, count_by: []}}
  - {key: c, table: customers, group: staff, exempt: true}
`

func (p *port) setRows(rows ...table.Row) {
	editor := new(table.Table).Edit()
	for _, row := range rows {
		editor.Apply(row.Record())
	}
	p.Tables.Use(nil, table.Set{}.With("customers", editor.Table()))
}

func (p *port) usage(more string) (lines []string) {
	for _, l := range ask[Usage](p, "POST /api/v1/usage", `{"domain": "shop", "descriptor": "c=@customers"`+more+"}").Lines {
		count := "-"
		if l.Used != nil {
			count = fmt.Sprintf("%d+%d/%d", *l.Used, *l.Remaining, *l.Amount)
		}
		lines = append(lines, fmt.Sprint(l.Descriptor, " ", l.Limit, " ", count, " ", l.Notes))
	}
	return lines
}

func TestEachRowHasACountOrSaysWhyNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort(t, plans, Options{})
		p.setRows(table.Row{Value: "a", Group: "pro"}, table.Row{Value: "10.0.0.0/8", Group: "free"}, table.Row{Value: "c", Group: "staff"},
			table.Row{Value: "d", Group: "pro", Expires: time.Now()})
		p.allowed(3, inShop("c=a"))
		const each = `, "table": "customers"`
		assert.Equal(t, []string{"c=@customers  - [unmatched]"}, p.usage(""))
		assert.Equal(t, []string{
			"c=10.0.0.0/8 all 0+2/2 [range shared shadow_mode]", "c=a day 3+0/2 []", "c=a month 3+6/9 []", "c=c  - [exempt]", "c=d  - [row_expired unmatched]",
		}, p.usage(each))
		time.Sleep(32 * 24 * time.Hour)
		assert.Equal(t, []string{"c=10.0.0.0/8  - [range not_retained]", "c=a month 3+6/9 []"}, p.usage(each + `, "previous": true`)[:2])
		time.Sleep(4 * 24 * time.Hour)
		assert.Equal(t, "c=a month - [retention_over]", p.usage(each + `, "previous": true`)[1])

		for body, status := range map[string]int{
			`"c=@nobody", "table": "nobody"`: http.StatusNotFound, `"c=a"` + each: http.StatusBadRequest, `"c=@customers,d=@customers"` + each: http.StatusBadRequest,
		} {
			assert.Equal(t, status, p.send(local, "POST /api/v1/usage", `{"domain": "shop", "descriptor": `+body+"}").Code, body)
		}
	})
}

func TestPagesHoldEachRowOnceAndInOrder(t *testing.T) {
	p := newPort(t, plans, Options{})
	rows := make([]table.Row, 2*UsagePage+1)
	for i := range rows {
		rows[i].Value = fmt.Sprintf("%06d", i)
	}
	p.setRows(rows...)
	var got []table.Row
	for q, pages := (UsageRequest{Table: "customers"}), 0; pages == 0 || q.After != ""; pages++ {
		page, next, err := (&server{Options: p.Options}).pageOf(t.Context(), q)
		require.NoError(t, err)
		require.Less(t, pages, 3)
		got, q.After = append(got, page...), next
	}
	assert.True(t, slices.Equal(rows, got))
}

// stalling is late for so many requests.
type stalling struct {
	store.Store
	stalls int
}

func (s *stalling) Do(r store.Request, results []store.Result) {
	if s.Store.Do(r, results); s.stalls > 0 {
		s.stalls--
		store.Fail(results, store.ErrLate)
	}
}

func TestUsageOutlastsABusyMomentAndNeverGuesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, busy := newPort(t, plans, Options{}), &stalling{Store: membackend.New(10, nil), stalls: len(usageWaits)}
		p.setRows(table.Row{Value: "a", Group: "pro"})
		rules, rows := p.Engine.Rules(), p.Engine.Tables()
		p.Engine = engine.New(engine.Options{Store: busy})
		p.Engine.SetRules(rules)
		p.Engine.SetTables(rows)
		p.handler = NewHandler(p.Options)
		assert.Len(t, p.usage(`, "table": "customers"`), 2)
		busy.stalls = len(usageWaits) + 1
		assert.Equal(t, http.StatusServiceUnavailable, p.send(local, "POST /api/v1/usage", `{"domain": "shop", "descriptor": "c=a"}`).Code)
	})
}
