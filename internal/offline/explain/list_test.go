package explain_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/offline/explain"
	"envoy-rls/internal/policy"
)

func TestRequestToAList(t *testing.T) {
	rules := configtest.Rules(t, "f", `domain: api
attributes: {key: {header: x-api-key}, org: {parent_of: key, table: keys}}
limits:
  - {name: probes, when: {path: /health}, exempt: true}
  - {name: a, when: {method: POST, path: /login}, per: org, rate: 5/15m, charge_on: [401, 5xx]}
  - {name: a, rate: 9/s}
  - {name: b, unless: {key: "*"}, rate: 1/s}
`)
	of := func(text string) (explain.Descriptor, []string) {
		entries, err := limits.ParseEntries(text)
		require.NoError(t, err)
		d := explain.Call(rules, table.View{}, "api", entries).Descriptors[0]
		var reasons []string
		for _, item := range d.PassedOver {
			reasons = append(reasons, item.Source+" "+item.Why)
		}
		return d, reasons
	}

	d, reasons := of("key=k1,path=//Login?x,method=POST,address=192.0.2.1:80")
	assert.Equal(t, "limited", d.Outcome)
	assert.Equal(t, "method=POST,path=/login,address=192.0.2.1,key=k1", d.Attributes)
	require.Len(t, d.Limits, 2, "the raw path meets the second a")
	assert.Equal(t, []string{"address=192.0.2.1"}, d.Limits[0].CountedBy)
	assert.Equal(t, "org", d.Limits[0].Lacks)
	assert.Equal(t, "401, 5xx", d.Limits[0].ChargeOn)
	assert.Equal(t, []string{"f:4 it needs path=/health", "f:7 it is not for key=*"}, reasons)
	assert.Contains(t, d.Hints[0].Text, "the request has no org: the table keys is empty")

	_, reasons = of("path=/login,method=POST")
	assert.Contains(t, reasons, "f:6 the a at f:5 applies in its place")

	d, reasons = of("path=/health")
	assert.Equal(t, "exempt", d.Outcome)
	assert.Contains(t, reasons, "f:5 it needs method=POST, and the request has no method; it needs path=/login")
	assert.Contains(t, reasons, "f:6 probes (f:4) exempts the request")

	_, reasons = of("path=/x/../health")
	assert.Contains(t, reasons[0], "an exemption must take both")

	d, _ = of("path=/,X-Api-Key=k1")
	assert.Equal(t, "unmatched", d.Outcome)
	assert.Equal(t, `the domain has no attribute "X-Api-Key"; that header is the attribute key`, d.Hints[0].Text)
}

func TestAnOperatorWithAKeyIsToldItsParent(t *testing.T) {
	rules := configtest.Rules(t, "f", "domain: d\nattributes: {key: {header: k}, org: {parent_of: key, table: t}}\nlimits: [{name: a, per: org, rate: 1/s}]")
	rows := new(table.Table).Edit()
	rows.Apply(table.Row{Value: "k1", Parent: "acme"}.Record())
	hint := explain.Clients(policy.Of(rules.Domain("d")), table.View{Set: table.Set{}.With("t", rows.Table())}, []limits.Entry{{Key: "key", Value: "k1"}})
	assert.Equal(t, "give exactly what a limit is counted per: org=...; this key belongs to org=acme", hint.Text)
}
