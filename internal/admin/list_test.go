package admin

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/fleet/overrides"
	"envoy-rls/internal/fleet/reports"
)

const listedShop = `
domain: shop
attributes: {user: {header: x-user}, org: {header: x-org}}
limits:
  - {name: office, when: {address: 10.0.0.0/8}, exempt: true}
  - {name: total, rate: 100/year}
  - {name: posts, when: {method: POST}, per: user, rate: 2/year}
  - {name: yearly, per: user, rate: 5/year}
  - {name: pair, when: {org: "*"}, per: [user, org], rate: 1/year}
descriptors:
  - {key: org, rate_limit: {name: tree, requests_per_unit: 9, unit: year}}
`

func (p *port) remaining(client string) map[string]int64 {
	left := map[string]int64{}
	for _, c := range ask[Inspection](p, "POST /api/v1/inspect", `{"domain": "shop", "descriptor": "`+client+`"}`).Counters {
		left[c.Limit] = c.Remaining
	}
	return left
}

func TestCommandsTakeWhatALimitIsPer(t *testing.T) {
	p := newPort(t, listedShop, Options{})
	assert.Equal(t, 2, p.allowed(3, inShop("method=POST,user=ann")))
	assert.Equal(t, 1, p.allowed(1, inShop("method=POST,address=2001:db8::1")))
	assert.Equal(t, 1, p.allowed(2, inShop("user=bob,org=acme")))

	assert.Equal(t, map[string]int64{"posts": 0, "yearly": 3}, p.remaining("user=ann"))
	assert.Equal(t, map[string]int64{"posts": 1, "yearly": 4}, p.remaining("address=2001:db8::2"))
	assert.Equal(t, map[string]int64{"pair": 0}, p.remaining("user=bob,org=acme"))
	assert.Equal(t, map[string]int64{"pair": 0}, p.remaining("org=acme,user=bob"))
	assert.Equal(t, map[string]int64{"tree": 9}, p.remaining("org=acme"))

	usage := ask[Usage](p, "POST /api/v1/usage", `{"domain": "shop", "descriptor": "user=ann"}`)
	require.Len(t, usage.Lines, 2)
	assert.EqualValues(t, 2, *usage.Lines[1].Used)

	whole := ask[Inspection](p, "POST /api/v1/reset", `{"domain": "shop", "descriptor": "method=POST,user=ann"}`)
	assert.Equal(t, []string{"give exactly what a limit is counted per: limit=total or user=... or org=...,user=..."}, whole.Hints)
	ask[Inspection](p, "POST /api/v1/reset", `{"domain": "shop", "descriptor": "user=ann"}`)
	assert.Equal(t, map[string]int64{"posts": 2, "yearly": 5}, p.remaining("user=ann"))
	assert.Equal(t, map[string]int64{"total": 96}, p.remaining("limit=total"), "a client's reset leaves what all share")
}

func TestOverridesOnAList(t *testing.T) {
	p := newPort(t, listedShop, Options{})
	override := func(body string) {
		ask[overrides.Override](p, "POST /api/v1/overrides", `{"domain": "shop", "for": "1h", `+body+`}`)
	}
	override(`"descriptor": "user=ann", "limit": "posts", "amount": 4`)
	override(`"descriptor": "user=bob,org=acme", "unlimited": true`)
	override(`"descriptor": "address=[::ffff:192.0.2.1]:80", "amount": 0`)
	assert.Equal(t, 4, p.allowed(9, inShop("method=POST,user=ann")))
	assert.Equal(t, 5, p.allowed(9, inShop("user=bob,org=acme")))
	assert.Equal(t, 0, p.allowed(9, inShop("address=192.0.2.1")))

	override(`"descriptor": "limit=total", "amount": 10`)
	assert.Equal(t, 1, p.allowed(9, inShop("user=cyd")))

	refused := p.send(local, "POST /api/v1/overrides", `{"domain": "shop", "for": "1h", "descriptor": "path=/", "amount": 1}`)
	assert.Equal(t, http.StatusNotFound, refused.Code)
	assert.Contains(t, refused.Body.String(), "counted per")
}

func TestPageListsItems(t *testing.T) {
	p := newPort(t, listedShop, Options{})
	assert.Equal(t, "shop address=192.0.2.1", ask[Status](p, "GET /api/v1/status", "").Welcome.Example)
	assert.Equal(t, []Rule{{Domain: "shop", Path: "when address=10.0.0.0/8", Source: "rules.yaml:5", Name: "office", Rate: "exempt"}},
		ask[Rules](p, "GET /api/v1/rules?q=office", "").Rules)
	assert.Equal(t, "per user when method=POST", ask[Rules](p, "GET /api/v1/rules?q=posts", "").Rules[0].Path)
}

func TestMostCallsExempt(t *testing.T) {
	finding := func(calls, exempt uint64) *Finding {
		traffic := new(reports.Traffic)
		traffic.Calls[reports.Steps-1][reports.Allowed], traffic.Exempt[reports.Steps-1][reports.Allowed] = calls, exempt
		return evidence{view: &reports.View{Traffic: traffic}}.mostlyExempt()
	}
	assert.Equal(t, "90% of calls were exempt in the last minute", finding(100, 90).Summary)
	assert.Nil(t, finding(100, 50))
	assert.Nil(t, finding(5, 5))
}
