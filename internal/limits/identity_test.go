package limits_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhatCountersAreToldApartBy(t *testing.T) {
	counter := func(domain, rule, descriptor string) (c [16]byte) {
		all := rulesOf(t, "descriptors: ["+rule+"]").Limits
		return all[len(all)-1].Counter(domain, entriesOf(t, descriptor))
	}
	const minute = "requests_per_unit: 1, unit: minute"
	base := counter("d", "{key: k, rate_limit: {"+minute+"}}", "k=v")

	for rule, descriptor := range map[string]string{
		"{key: k, rate_limit: {requests_per_unit: 9, unit: minute, name: n, cooldown: 1h, cost: 2}}": "k=v",
		"{key: k, rate_limit: {requests_per_unit: 1, unit: second, unit_multiplier: 60}}":            "k=v",
		"{key: k, value: v, shadow_mode: true, rate_limit: {" + minute + "}}":                        "k=v",
		"{key: k, rate_limits: [{name: a, " + minute + "}]}":                                         "k=v",
		"{key: plan, descriptors: [{key: k, rate_limit: {" + minute + ", count_by: [k]}}]}":          "plan=pro,k=v",
	} {
		assert.Equal(t, base, counter("d", rule, descriptor), rule)
	}

	others := map[[16]byte]string{base: "the base", counter("e", "{key: k, rate_limit: {"+minute+"}}", "k=v"): "another domain"}
	for _, other := range [][2]string{
		{"{key: k, rate_limit: {" + minute + "}}", "k=w"},
		{"{key: k, rate_limit: {" + minute + "}}", "k=v*"},
		{"{key: k, value: v*, share_threshold: true, rate_limit: {" + minute + "}}", "k=v*"},
		{"{key: k, regex: v*, share_threshold: true, rate_limit: {" + minute + "}}", "k=v"},
		{"{key: kv, rate_limit: {" + minute + "}}", "kv="},
		{"{key: k, rate_limit: {" + minute + ", algorithm: token_bucket}}", "k=v"},
		{"{key: k, rate_limit: {" + minute + ", count_by: []}}", "k=v"},
		{"{key: k, rate_limit: {requests_per_unit: 1, unit: day}}", "k=v"},
		{"{key: k, rate_limit: {requests_per_unit: 1, unit: day, time_zone: UTC}}", "k=v"},
		{"{key: k, rate_limit: {requests_per_unit: 1, unit: day, time_zone: Asia/Tokyo}}", "k=v"},
		{"{key: k, rate_limits: [{name: a, " + minute + "}, {name: b, " + minute + "}]}", "k=v"},
	} {
		c := counter("d", other[0], other[1])
		assert.Empty(t, others[c], other)
		others[c] = other[0]
	}
}
