package limits_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

const maskedRules = `
domain: api
descriptors:
  - {key: token, rate_limit: {requests_per_unit: 1, unit: day}}
  - {key: token, regex: "test-.*", rate_limit: {algorithm: sliding_log, requests_per_unit: 2, unit: day}}
  - {key: token, value: "pool-*", share_threshold: true, rate_limit: {requests_per_unit: 3, unit: day}}
  - {key: ip, secret: true, cidr: 192.0.2.0/24, rate_limit: {requests_per_unit: 4, unit: day}}
  - key: api_key
    table: keys
    descriptors:
      - key: session
        rate_limits: [{name: own, requests_per_unit: 5, unit: day}, {name: all, requests_per_unit: 6, unit: day, count_by: []}]
`

func tableOf(rows ...table.Row) table.View {
	editor := new(table.Table).Edit()
	for _, row := range rows {
		editor.Apply(row.Record())
	}
	return table.View{Set: table.Set{}.With("keys", editor.Table())}
}

// pasted returns a descriptor as a command reads what the service has shown of it.
func pasted(t *testing.T, shownBy, readBy *limits.Domain, d limits.Descriptor, tables table.View) limits.Descriptor {
	entries, err := limits.ParseEntries(limits.FormatEntries(shownBy.Masked(&d, tables)))
	require.NoError(t, err)
	for i, e := range entries {
		require.True(t, strings.HasPrefix(e.Value, "..."), d.Entries[i])
	}
	d.Entries = readBy.Unmasked(entries, tables)
	return d
}

func TestAMaskLeadsToEveryCounterOfItsValue(t *testing.T) {
	domain := configtest.Rules(t, "rules.yaml", maskedRules).Domain("api")
	tables := tableOf(table.Row{Value: "plain"}.WithAmount("all", 7))
	countersOf := func(d limits.Descriptor) (counters []limits.CounterID) {
		all := []*limits.Limit{domain.DescriptorLimit(&d)}
		if d.Limit.Unit == 0 {
			all = domain.Match(d.Entries, tables).LimitsFor(d.Entries, tables)
		}
		for _, l := range all {
			for _, changed := range []*limits.Limit{l, l.Overridden(limits.MaxAmount), l.PrivatePart(1)} {
				counters = append(counters, changed.Counter("api", d.Entries))
			}
		}
		return append(counters, limits.CounterID(d.ID("api")))
	}
	for _, text := range []string{"token=a", "token=test-a", "token=pool-a", "ip=192.0.2.7", "api_key=plain,session=s", `token="a,\xff"`} {
		for _, own := range []limits.Rate{{}, {Amount: 1, Unit: limits.Hour}} {
			entries, err := limits.ParseEntries(text)
			require.NoError(t, err)
			d := limits.Descriptor{Entries: entries, Limit: own}
			named := pasted(t, domain, domain, d, tables)
			require.NoError(t, domain.Locates(&named, tables), text)
			assert.Equal(t, countersOf(d), countersOf(named), text)
		}
	}
}

func TestAMaskThatCannotLeadToItsCountersSaysSo(t *testing.T) {
	domain := configtest.Rules(t, "rules.yaml", maskedRules).Domain("api")
	edited := configtest.Rules(t, "rules.yaml", strings.ReplaceAll(maskedRules, "unit: day", "unit: hour")).Domain("api")
	stale := pasted(t, domain, edited, limits.Descriptor{Entries: []limits.Entry{{Key: "token", Value: "a"}}}, table.View{})
	require.ErrorIs(t, edited.Locates(&stale, table.View{}), limits.ErrNotLocated)

	ranges := tableOf(table.Row{Value: "192.0.2.0/24"})
	inRange := pasted(t, domain, domain, limits.Descriptor{Entries: []limits.Entry{{Key: "api_key", Value: "192.0.2.7"}}}, ranges)
	require.ErrorIs(t, domain.Locates(&inRange, ranges), limits.ErrNotLocated)
}
