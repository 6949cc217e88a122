package diff_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/limits/diff"
)

func TestEditsOfAList(t *testing.T) {
	const (
		office = "  - {name: office, when: {address: 10.0.0.0/8}, exempt: true}\n"
		posts  = "  - {name: a, when: {method: [PUT, POST]}, per: user, rate: 5/minute}\n"
		search = "  - {name: a, when: {path: /search}, per: user, rate: 9/minute}\n"
		total  = "  - {name: b, rate: 100/day}\n"
		before = "domain: d\nattributes: {user: {header: x-user}}\nlimits:\n" + office + posts + search + total
	)
	for _, c := range []struct{ old, new, want string }{
		{"[PUT, POST]", "[POST, PUT]", ""},
		{search + total, total + search, ""},
		{"9/minute", "8/minute", "changed d per user when path=/search (a): rate 9 per minute -> 8 per minute; usage is kept"},
		{"100/day", "100/week", "changed d all requests (b): rate 100 per day -> 100 per week; counters start afresh"},
		{"name: b", "name: c", "changed d all requests (c): name b -> c; counters start afresh"},
		{"100/day", "100/day, per: address", "changed d per address (b): per none -> [address]; counters start afresh"},
		{"100/day", "100/day, shadow_mode: true", "changed d all requests (shadow) (b): shadow_mode false -> true; counters start afresh"},
		{"100/day", "100/day, charge_on: [2xx], cost: 2", "changed d all requests (b): charge_on none -> 2xx, cost 1 -> 2; usage is kept"},
		{"/8", "/7", "changed d when address=10.0.0.0/7 (office): when address=10.0.0.0/8 -> address=10.0.0.0/7"},
		{office, "", "removed d when address=10.0.0.0/8 (office): exempt"},
		{posts + search, search + posts, "changed d per user when method=PUT|POST (a): order before per user when path=/search -> after it; usage is kept"},
		{total, total + "  - {name: a, per: user, rate: 1/minute}",
			"added d per user (a): 1 per minute, sliding_counter; takes over usage from a per user when method=PUT|POST"},
	} {
		var got []string
		after := strings.Replace(before, c.old, c.new, 1)
		for _, change := range diff.Between(configtest.Rules(t, "a", before), configtest.Rules(t, "a", after), 10).Changes {
			got = append(got, change.String())
		}
		assert.Equal(t, c.want, strings.Join(got, "\n"))
	}
	moved := diff.Between(configtest.Rules(t, "a", before), configtest.Rules(t, "a", strings.Replace(before, "x-user", "x-id", 1)), 10)
	assert.Equal(t, "0 added, 0 removed, 2 changed; 2 with counters that start afresh", moved.String())
}

func TestAnEditDoesNotShowASecret(t *testing.T) {
	const rules = "domain: d\nattributes: {key: {header: x-api-key}}\nlimits: [{name: a, when: {key: sk-0123456789abcdef}, rate: 1/s}]"
	changes := diff.Between(configtest.Rules(t, "a", rules), configtest.Rules(t, "a", strings.Replace(rules, "0123", "9876", 1)), 10).Changes
	if assert.Len(t, changes, 1) {
		assert.NotContains(t, changes[0].String(), "456789")
	}
}
