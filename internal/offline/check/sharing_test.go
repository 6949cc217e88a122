package check

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLimitsThatShareACounterUnderDifferentNames(t *testing.T) {
	for want, descriptors := range map[string][]string{
		`r:4: warning: "small" of customer=b (70 per second, r:4) and "large" of customer=a (5 per second, r:3) share a counter, ` +
			"though their names differ, so each is used up by the other's calls; to part them, write count_by: [customer] at r:4": {
			"key: customer, value: a, rate_limit: {name: large, RATE, count_by: []}",
			"key: customer, value: b, rate_limit: {name: small, requests_per_unit: 70, unit: second, count_by: []}"},
		"write count_by: [user, path] at r:4": {
			"key: user, rate_limit: {name: a, RATE}",
			"key: path, descriptors: [{key: user, value: u1, rate_limit: {name: b, RATE, count_by: [user]}}]"},
		"write count_by: [user, path] at r:3": {
			"key: path, descriptors: [{key: user, rate_limit: {name: b, RATE, count_by: [user]}}]", "key: user, LIMIT"},
		"write count_by: [org, team] at r:3": {
			"key: org, descriptors: [{key: team, value: x, rate_limit: {name: x, RATE, count_by: [org]}}, " +
				"{key: team, value: y, rate_limit: {name: y, RATE, count_by: [org]}}]"},
		"to part them, remove count_by": {
			"key: a, descriptors: [{key: b, rate_limit: {name: x, RATE}}]",
			"key: b, descriptors: [{key: a, rate_limit: {name: y, RATE, count_by: [a, b]}}]"},
	} {
		rules := parse(t, descriptors...)
		assert.Len(t, Sharing(rules), 1, want)
		assert.Contains(t, Sharing(rules).String(), want)
		assert.Equal(t, Sharing(rules), Rules(rules), "check says it once")
	}
}

func TestDifferentNamesWithCountersOfTheirOwn(t *testing.T) {
	for name, descriptors := range map[string][]string{
		"the advice": {
			"key: customer, value: a, rate_limit: {name: a, RATE, count_by: []}",
			"key: customer, value: b, rate_limit: {name: b, RATE, count_by: [customer]}"},
		"a value and all others": {"key: k, value: a, rate_limit: {name: a, RATE, count_by: [k]}", "key: k, rate_limit: {name: b, RATE, count_by: [k]}"},
		"other values": {
			"key: k, value: a, rate_limit: {name: a, RATE}",
			"key: p, descriptors: [{key: k, value: b, rate_limit: {name: b, RATE, count_by: [k]}}]"},
		"other periods": {"key: a, rate_limit: {name: a, RATE, count_by: []}", "key: b, rate_limit: {name: b, requests_per_unit: 5, unit: day, count_by: []}"},
		"a shadow":      {"key: a, rate_limit: {name: a, RATE, count_by: []}", "key: b, shadow_mode: true, rate_limit: {name: b, RATE, count_by: []}"},
		"one name":      {"key: a, rate_limit: {name: n, RATE, count_by: []}", "key: b, rate_limit: {name: n, RATE, count_by: []}"},
	} {
		assert.Empty(t, Rules(parse(t, descriptors...)), name)
	}
}
