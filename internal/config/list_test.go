package config_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

func withItem(keys string) string {
	return "domain: d\nattributes: {key: {header: x-api-key}}\nlimits:\n  - {name: a, " + keys + "}\n"
}

func TestItemsBecomeOrdinaryLimits(t *testing.T) {
	schema := compileSchema(t)
	for keys, want := range map[string]string{
		"rate: 100/minute":                     "100 per minute sliding_counter UTC-less",
		"rate: 100 per Minute":                 "100 per minute sliding_counter UTC-less",
		"rate: 5 per 15 minutes":               "5 per 15 minutes sliding_counter UTC-less",
		"rate: 5/15m":                          "5 per 15 minutes sliding_counter UTC-less",
		"rate: 1_000/24h":                      "1000 per 24 hours sliding_counter UTC-less",
		`rate: "1,000,000 / month"`:            "1000000 per month fixed_window UTC",
		"rate: 9/2w, time_zone: Asia/Tokyo":    "9 per 2 weeks fixed_window Asia/Tokyo",
		"rate: 9/day, burst: 2":                "9 per day token_bucket UTC-less",
		"rate: 9/s, max_wait: 1s":              "9 per second leaky_bucket UTC-less",
		"rate: 9/day, algorithm: sliding_log":  "9 per day sliding_log UTC-less",
		"rate: 9/min, algorithm: fixed_window": "9 per minute fixed_window UTC-less",
		"in_flight: 3, lease: 1m":              "3 in flight concurrency UTC-less",
	} {
		// The command line's defaults are for trees.
		l := clean(t, parse(config.Options{Defaults: limits.Settings{Charge: limits.ChargeAlways}}, withItem(keys))).Limits[0]
		zone := "UTC-less"
		if l.Zone != nil {
			zone = l.Zone.String()
		}
		assert.Equal(t, want, fmt.Sprint(l.Rate, " ", l.Algorithm, " ", zone), keys)
		assert.Equal(t, limits.ChargeAllowed, l.Charge, keys)
		assert.Equal(t, limits.FailLocal, l.Rule.Settings.FailureMode, keys)
		assert.NoError(t, validate(schema, []byte(withItem(keys))), keys)
	}
}

func TestMistakesInAnItem(t *testing.T) {
	for keys, want := range map[string]string{
		"per: key":                                     "needs one of rate: 100/minute",
		"rat: 1/s":                                     `did you mean "rate"?`,
		"requests_per_unit: 5":                         "write rate: 100/minute",
		"rate: 100":                                    "write it as 100/minute",
		"rate: 0.5/s":                                  "no whole number",
		"rate: 1/M":                                    "unknown unit",
		"rate: 1/0s":                                   "from 1 second",
		"rate: 1000000000001/s":                        "at most 1000000000000",
		"rate: 1/s, in_flight: 1":                      "make it two items",
		"rate: 1/s, per: minute":                       "the period goes in rate",
		"rate: 1/s, per: ip":                           `did you mean "address"?`,
		"rate: 1/s, per: tenant":                       "such as tenant: {header: NAME}",
		"rate: 1/s, per: [key, key]":                   "twice",
		"rate: 1/s, per: X-Api-Key":                    "that header is declared as key",
		"rate: 1/s, when: {headers: {a: b}}":           "such as plan: {header: NAME}",
		"rate: 1/s, when: [{path: /a}]":                "give two items one name",
		"rate: 1/s, when: {path: /a/{id}}":             "quote a value that holds a brace",
		"rate: 1/s, per: []":                           "per is empty",
		"rate: 1/s, path: /a":                          "write when: {path: ...}",
		"rate: 1/s, when: {}":                          "takes attributes",
		"rate: 1/s, when: /a":                          "takes attributes",
		"rate: 1/s, when: {paths: /a}":                 `did you mean "path"?`,
		"rate: 1/s, when: {path: a}":                   "must start with /",
		`rate: 1/s, when: {path: "/a?b=1"}`:            "{query: NAME}",
		"rate: 1/s, when: {path: /a/.*}":               "{regex: ...}",
		`rate: 1/s, when: {host: "a:80"}`:              "has a port",
		"rate: 1/s, when: {method: GET|PUT}":           "as a list",
		"rate: 1/s, when: {address: 10.0.*}":           "not an address range",
		"rate: 1/s, when: {key: {regex: (}}":           "not valid RE2",
		"rate: 1/s, when: {key: {group: pro}}":         `has no "table"`,
		"rate: 1/s, when: {key: {regex: a, table: t}}": "either regex or table",
		"exempt: true, when: {key: }":                  `unless: {key: "*"}`,
		"exempt: true, when: {key: []}":                "key is empty",
		"exempt: true, when: {key: a}, rate: 1/s":      "remove rate",
		"rate: unlimited, burst: 2":                    "remove burst",
		"in_flight: 1, charge_on: [200]":               "remove charge_on",
		"rate: 1/s, charge_on: [40x]":                  "takes HTTP statuses",
		"rate: 1/s, cost: token":                       "cost takes",
		"rate: 1/s, cost: {input_tokens: 0.5}":         "smaller unit",
		"rate: 1/s, cost: {output_token: 1}":           `did you mean "output_tokens"?`,
		"rate: 1/s, estimate: 5":                       "remove it",
		"rate: 1/s, max_wait: 1s, cost: tokens":        "paces requests",
		"rate: 1/s, time_zone: UTC":                    "does not apply to sliding_counter",
		"rate: 20000/s, algorithm: sliding_log":        "at most 10000",
		"rate: 1/s, cost: {response_header: 'x y'}":    "no name of a header",
		"rate: 1/s, cooldown: 1m, forget_after: 1h":    "needs a list",
	} {
		problems := parse(config.Options{}, withItem(keys)).Problems
		if assert.Len(t, problems, 1, keys) {
			assert.Contains(t, problems.String(), "1.yaml:4: error: ", keys)
			assert.Contains(t, problems.String(), want, keys)
		}
	}
}

func TestMistakesInAttributes(t *testing.T) {
	for attributes, want := range map[string]string{
		"key: x-api-key":                  "such as {header: x-api-key}",
		"key: {heder: a}":                 `did you mean "header"?`,
		"key: {header: a, query: b}":      "exactly one of",
		"key: {secret: true}":             "exactly one of",
		"key: {header: ':path'}":          "built-in attributes",
		"key: {header: a, table: t}":      "only with parent_of",
		"key: {metadata: a}":              "a namespace and a key",
		"key: {parent_of: path}":          `has no "table"`,
		"key: {parent_of: key, table: t}": "its own parent",
		"key: {parent_of: pat, table: t}": `did you mean "path"?`,
		"path: {header: a}":               "built in",
		"limit: {header: a}":              "choose another name",
		"a b: {header: a}":                "no name for an attribute",
		"address: {ipv6_prefix: 129}":     "from 1 to 128",
	} {
		problems := parse(config.Options{}, "domain: d\nattributes: {"+attributes+"}\nlimits: []").Problems
		if assert.Len(t, problems, 1, attributes) {
			assert.Contains(t, problems.String(), "1.yaml:2: error: ", attributes)
			assert.Contains(t, problems.String(), want, attributes)
		}
	}
}

func TestSecretAttributes(t *testing.T) {
	list := clean(t, parse(config.Options{}, `
domain: d
attributes:
  a: {header: X-API-Key}
  b: {header: x-user}
  c: {header: x-user, secret: true}
  d: {header: authorization, secret: false}
  token: {query: t}
  org: {parent_of: token, table: t}
limits: []`)).Domain("d").List
	for name, want := range map[string]bool{"a": true, "b": false, "c": true, "d": false, "token": true, "org": false, "path": false} {
		assert.Equal(t, want, list.Secret(name), name)
	}
}

func TestTeamsFiles(t *testing.T) {
	const (
		first  = "domain: d\nfailure_mode: closed\nattributes: {key: {header: k}}\nlimits: [{name: a, per: key, rate: 1/s}]"
		second = "domain: d\nattributes: {key: {header: K}}\nlimits: [{name: b, per: key, rate: 1/s}]"
		tree   = "domain: d\ndescriptors: [{key: k, rate_limit: {unit: day, requests_per_unit: 1}}]"
	)
	domain := clean(t, parse(config.Options{}, first, tree, second)).Domain("d")
	items := policy.Of(domain).Items
	require.Len(t, items, 2)
	assert.Equal(t, limits.FailClosed, items[0].Rule.Settings.FailureMode)
	assert.Equal(t, limits.FailLocal, items[1].Rule.Settings.FailureMode)
	assert.Equal(t, limits.FailError, domain.Settings.FailureMode)

	for other, want := range map[string]string{
		"limits: [{name: A, rate: 1/s}]":            `3.yaml:2: error: the name "A" is already used at 1.yaml:4`,
		"attributes: {key: {query: k}}\nlimits: []": `3.yaml:2: error: attribute "key" is declared differently at 1.yaml:3`,
		"limits: [{name: b, per: key, rate: 1/s}]":  `3.yaml:2: error: unknown attribute "key"`,
		"descriptors: []":                           `3.yaml:1: error: domain "d" is already defined at 2.yaml:1`,
		"limits:":                                   "3.yaml:2: error: limits is empty",
		"algorithm: token_bucket\nlimits: []":       "set it on an item",
	} {
		assert.ErrorContains(t, parse(config.Options{}, first, tree, "domain: d\n"+other).Err(), want)
	}
}
