package check

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config"
	"envoy-rls/internal/testenv"
)

const (
	types  = `"@type": type.googleapis.com/envoy.extensions.filters.http.`
	user   = "{request_headers: {header_name: x-user, descriptor_key: user}}"
	global = "{generic_key: {descriptor_value: global}}"
)

// actions is an item of rate_limits.
func actions(all ...string) string { return "{actions: [" + strings.Join(all, ", ") + "]}" }

func requestID(key string) string {
	return "{request_headers: {header_name: x-request-id, descriptor_key: " + key + "}}"
}

func TestEnvoy(t *testing.T) {
	const leaky = "key: user, rate_limit: {RATE, algorithm: leaky_bucket, max_wait: 3s}"
	const refunding = `typed_per_filter_config: {f: {` + types + `ratelimit.v3.RateLimitPerRoute, rate_limits: [{actions: [` + user + `]},
		{apply_on_stream_done: true, hits_addend: {number: 1, is_negative_hits: true}, actions: [` + user + "]}]}}"
	for name, c := range map[string]struct {
		rules      []string
		filters    []string // their fields, at e:2 and on; by default one with the domain d
		rateLimits []string // on the lines after the next
		host       string
		want       []string
	}{
		"any value reaches every rule of its key": {
			rules: []string{"key: user, value: u1, LIMIT", "key: user, regex: a+, LIMIT"}, rateLimits: []string{actions(user)}},
		"a fixed value reaches one": {
			rules:      []string{"key: generic_key, value: global, LIMIT", "key: generic_key, LIMIT"},
			rateLimits: []string{actions(global)},
			want:       []string{"r:4: warning: no action produces generic_key; Envoy sends generic_key=global"}},
		"a wrong value": {
			rules: []string{"key: generic_key, value: Global, LIMIT"}, rateLimits: []string{actions(global)},
			want: []string{`e:4: error: no rule of the domain "d" can match generic_key=global; misses generic_key=Global (r:3)`, "r:3: warning"}},
		"a value that is let pass": {
			rules: []string{"key: generic_key, value: global", "key: user, LIMIT"}, rateLimits: []string{actions(global), actions(user)}},
		"a match only when an entry is skipped": {
			rules:      []string{"key: user, LIMIT"},
			rateLimits: []string{actions(user, "{request_headers: {header_name: x, descriptor_key: x, skip_if_absent: true}}")},
			want:       []string{`e:4: warning: no rule of the domain "d" can match user=<any>,x=<any> unless Envoy skips an entry`}},
		"a descriptor with its own limit": {
			rules: []string{"key: user, LIMIT"}, rateLimits: []string{actions(user), "{limit: {rate_limit: {requests_per_unit: 1, unit: DAY}}, actions: [" + global + "]}"}},
		"an unknown action": {
			rules: []string{"key: user, LIMIT"}, rateLimits: []string{actions(`{extension: {name: x, typed_config: {"@type": example.com/New}}}`)},
			want: []string{"e:4: warning: this descriptor is not checked"}},
		"a stage without a filter": {
			rules: []string{"key: user, LIMIT"}, rateLimits: []string{"{stage: 1, actions: [" + user + "]}"},
			want: []string{"e:2: warning: this filter sends no descriptors", "e:4: warning: no rate limit filter sends user=<any>",
				`r:1: warning: Envoy sends no descriptors to the domain "d"`}},
		"the local filter's actions": {
			rules: []string{"key: user, LIMIT"}, rateLimits: []string{actions(user), actions(global)},
			host: `typed_per_filter_config: {l: {` + types + `local_ratelimit.v3.LocalRateLimit, descriptors: [{entries: [{key: generic_key}]}]}}`},
		"a route's domain in place of the filter's": {
			rules: []string{"key: user, LIMIT"}, filters: []string{"domain: unused"}, rateLimits: []string{actions(user)},
			host: `typed_per_filter_config: {f: {` + types + `ratelimit.v3.RateLimitPerRoute, domain: d}}`},
		"a domain without rules": {
			rules: []string{"key: user, LIMIT"}, filters: []string{"domain: d", "domain: other"}, rateLimits: []string{actions(user)},
			want: []string{`e:3: error: there are no rules for the domain "other"`}},
		"a mistake that many hosts repeat": {
			rules: []string{"key: user, LIMIT"}, rateLimits: []string{actions(user), actions(global),
				"{apply_on_stream_done: true, disable_key: a, actions: [" + global + "]}", "{disable_key: b, actions: [" + global + "]}"},
			want: []string{"the rules take user (and in 2 more places)"}},
		"a settle that only charges": {
			rules: []string{"key: user, LIMIT"}, host: `typed_per_filter_config: {f: {` + types + `ratelimit.v3.RateLimitPerRoute, rate_limits: [
				{apply_on_stream_done: true, hits_addend: {number: 2}, actions: [` + user + ", " + requestID("rls.settle") + "]}]}}"},
		"a refund of a limit that does not charge every call": {
			rules: []string{"key: user, rate_limit: {RATE, algorithm: token_bucket}"}, host: refunding,
			want: []string{"warning: this refund is ignored by user at r:3"}},
		"a refund of one that does": {rules: []string{"key: user, rate_limit: {RATE, algorithm: token_bucket, charge: always}"}, host: refunding},
		"a reserve's key that a rule names": {
			rules: []string{"key: user, descriptors: [{key: rls.reserve, LIMIT}]"}, rateLimits: []string{actions(user, requestID("rls.reserve"))}},
		"a reserve of nothing": {
			rules: []string{"key: user, LIMIT"}, rateLimits: []string{actions(user), actions(requestID("rls.reserve"))},
			want: []string{`e:5: error: no rule of the domain "d" can match rls.reserve=<any>`, "e:5: warning: nothing on its route settles"}},
		"a fixed value that a table may hold": {rules: []string{"key: generic_key, table: t, LIMIT"}, rateLimits: []string{actions(global)}},
		"a max_wait beyond the default timeout": {
			rules: []string{leaky}, rateLimits: []string{actions(user)},
			want: []string{"r:3: error: the max_wait of user is 3s, but the filter at e:2 has a timeout of 20ms, " +
				"which lets a call be held for 15ms; raise the timeout to 4s"}},
		"a max_wait that just fits": {rules: []string{leaky}, filters: []string{"domain: d, timeout: 4s"}, rateLimits: []string{actions(user)}},
		"no timeout":                {rules: []string{leaky}, filters: []string{"domain: d, timeout: 0s"}, rateLimits: []string{actions(user)}},
	} {
		t.Run(name, func(t *testing.T) {
			if c.filters == nil {
				c.filters = []string{"domain: d"}
			}
			text := "http_filters:\n"
			for _, fields := range c.filters {
				text += "  - {name: f, typed_config: {" + types + "ratelimit.v3.RateLimit, " + fields + "}}\n"
			}
			text += "route_config: {virtual_hosts: [{rate_limits: [\n" + strings.Join(c.rateLimits, ",\n") + "], " + c.host + "}]}"
			problems, _ := Envoy(parse(t, c.rules...), config.File{Name: "e", Data: []byte(text)})
			require.Len(t, problems, len(c.want), problems.String())
			for i, want := range c.want {
				assert.Contains(t, problems[i].String(), want)
			}
		})
	}
}

func TestTheQuotaFiltersBucketsAreMatchedInAnyOrder(t *testing.T) {
	const rules = "domain: mesh\ndescriptors: [{key: tenant, descriptors: [{key: area, value: eu, rate_limit: {requests_per_unit: 5, unit: second}}]}]"
	sound := regexp.MustCompile(`(?m)^( +)tenant:`).ReplaceAllString(testenv.RepoFile(t, "envoy/quota/envoy.yaml"), "${1}area: {string_value: eu}\n$0")
	assert.Empty(t, findings(t, rules, sound))
	for want, edit := range map[string][2]string{
		`no rules for the domain "mush"`:                        {"domain: mesh", "domain: mush"},
		"can match area=EU,tenant=<any>; misses tenant,area=eu": {"string_value: eu", "string_value: EU"},
		"can match region=eu,tenant=unknown":                    {"area:", "region:"},
		`did you mean ":path"?`:                                 {"x-tenant-id", "path"},
		"Envoy refuses this reporting_interval":                 {"reporting_interval: 5s", "reporting_interval: 0s"},
	} {
		assert.Contains(t, findings(t, rules, strings.ReplaceAll(sound, edit[0], edit[1])), want)
	}
}
