package check

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/limits"
)

// parse takes one descriptor a line, the first of which is at r:3. RATE stands for an amount and a unit, and LIMIT for
// a whole rate_limit.
func parse(t *testing.T, descriptors ...string) *limits.RuleSet {
	t.Helper()
	text := "domain: d\ndescriptors:\n"
	for _, d := range descriptors {
		text += "  - {" + d + "}\n"
	}
	text = strings.ReplaceAll(text, "LIMIT", "rate_limit: {RATE}")
	text = strings.ReplaceAll(text, "RATE", "requests_per_unit: 5, unit: second")
	return configtest.Rules(t, "r", text)
}

func TestWarnings(t *testing.T) {
	for want, descriptors := range map[string][]string{
		`r:1: warning: the domain "d" has no descriptors`:                {},
		"r:4: warning: p=/a/b* cannot be reached: p=/a* (r:3)":           {"key: p, value: /a*, LIMIT", "key: p, value: /a/b*, LIMIT"},
		"r:4: warning: p~/a/[0-9]+ cannot be reached: p=/a/* (r:3)":      {"key: p, value: /a/*, LIMIT", "key: p, regex: '/a/[0-9]+', LIMIT"},
		"r:4: warning: p=/a/b* cannot be reached: p~^/a/.*$ (r:3)":       {"key: p, regex: '^/a/.*$', LIMIT", "key: p, value: /a/b*, LIMIT"},
		"r:3: warning: p cannot be reached: p=* (r:4) takes every value": {"key: p, LIMIT", "key: p, value: '*', LIMIT"},
		`r:4: warning: the value "ab*" cannot be reached`:                {"key: p, value: a*, LIMIT", "key: p, values: [x, ab*], LIMIT"},
		"r:3: warning: p has no limit and no rules below it":             {"key: p"},
		"r:3: warning: p=x has no limit and no rules below it":           {"key: p, value: x", "key: p, value: y*, LIMIT"},
		"write it as cidr":  {"key: remote_address, value: 10.0.0.0/8, LIMIT"},
		"write it as regex": {"key: p, value: /api/.*, LIMIT"},
		"r:3: warning: p refuses every call: its cost is 3, and it never holds more than 2": {
			"key: p, rate_limit: {RATE, algorithm: token_bucket, burst: 2, cost: 3}"},
		`r:4: warning: b replaces "fre", but no limit of the domain has that name; did you mean "free"?`: {
			"key: a, rate_limit: {RATE, name: free}", "key: b, rate_limit: {RATE, replaces: [{name: fre}]}"},
		"r:3: warning: a and b have the same algorithm, period and counted entries, so their order matters": {
			"key: k, rate_limits: [{name: trial, RATE, shadow_mode: true}, {name: a, RATE}, {name: b, RATE}]"},
		"scope=all has a cooldown on a counter that clients share": {"key: scope, value: all, rate_limit: {RATE, cooldown: 1m}"},
		"p=/a* has a cooldown": {"key: p, value: /a*, share_threshold: true, rate_limit: {RATE, cooldown: 1m}"},
		"user has a cooldown":  {"key: user, rate_limit: {RATE, cooldown: 1m, count_by: []}"},
		"r:4: warning: p,user (9 per second) shares its counter with user (5 per second, r:3)": {
			"key: user, LIMIT", "key: p, descriptors: [{key: user, rate_limit: {requests_per_unit: 9, unit: second, count_by: [user]}}]"},
		"r:4: warning: c=b (9 per second) shares its counter with c=a (5 per second, r:3)": {
			"key: c, value: a, rate_limit: {RATE, count_by: []}", "key: c, value: b, rate_limit: {requests_per_unit: 9, unit: second, count_by: []}"},
		"r:4: warning: n has the name and count_by of the limit at r:3, but not its counter": {
			"key: user, rate_limit: {RATE, name: n, count_by: [user]}",
			"key: p, descriptors: [{key: user, rate_limit: {requests_per_unit: 5, unit: hour, name: n, count_by: [user]}}]"},
	} {
		problems := Rules(parse(t, descriptors...))
		assert.Len(t, problems, 1, want)
		assert.Contains(t, problems.String(), want)
	}
}

func TestNoFalseAlarms(t *testing.T) {
	for name, descriptors := range map[string][]string{
		"a shadow in a list":       {"key: k, rate_limits: [{name: trial, RATE, shadow_mode: true}, {name: a, RATE}]"},
		"narrow before broad":      {"key: p, value: /a/b*, LIMIT", "key: p, value: /a*, LIMIT", "key: p, LIMIT"},
		"exact after a pattern":    {"key: p, value: /a*, LIMIT", "key: p, value: /a/b, LIMIT"},
		"patterns that overlap":    {"key: p, value: a*, LIMIT", "key: p, value: '*b', LIMIT"},
		"other keys":               {"key: p, value: '*', LIMIT", "key: q, value: a*, LIMIT"},
		"a regex that takes less":  {"key: p, regex: '/a/[0-9]*', LIMIT", "key: p, value: /a/*, LIMIT"},
		"a regex that takes more":  {"key: p, value: a*, LIMIT", "key: p, regex: '(?i)a.*', LIMIT", "key: p, regex: 'ab|c', LIMIT"},
		"a value that is let pass": {"key: p, value: x", "key: p, LIMIT"},
		"a range that is let pass": {"key: p, cidr: 10.0.0.0/8", "key: p, LIMIT"},
		"a masked address":         {"key: masked_remote_address, value: 10.0.0.0/8, LIMIT"},
		"a wildcard after a dot":   {"key: host, value: api.*, LIMIT"},
		"a limit of 0":             {"key: p, rate_limit: {requests_per_unit: 0, unit: second}"},
		"cooldowns for each client": {
			"key: user, rate_limit: {RATE, cooldown: 1m}", "key: user, value: u1, rate_limit: {RATE, cooldown: 1h}",
			"key: p, value: /login, descriptors: [{key: user, rate_limit: {RATE, cooldown: 1m}}]"},
		"plans that share usage": {
			"key: plan, value: pro, descriptors: [{key: k, rate_limit: {requests_per_unit: 9, unit: second, count_by: [k]}}]",
			"key: plan, descriptors: [{key: k, rate_limit: {RATE, count_by: [k]}}]"},
	} {
		assert.Empty(t, Rules(parse(t, descriptors...)), name)
	}
}
