package config_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/testenv"
)

func withOverlay(t *testing.T, text string) config.Options {
	return config.Options{Overlay: testenv.TempFile(t, "overlay.yaml", text)}
}

const gatewayRules = `domain: prod/gateway/http
algorithm: sliding_counter
failure_mode: error
descriptors:
  - {key: second, rate_limit: {unit: second, requests_per_unit: 5}}
  - {key: month, rate_limit: {unit: month, requests_per_unit: 5}}
  - {key: own, failure_mode: closed, rate_limit: {unit: second, requests_per_unit: 5, algorithm: sliding_log, cooldown: 0s}}
`

func TestOverlaySelectsByDomainAndUnit(t *testing.T) {
	rules := clean(t, parse(withOverlay(t, `overlay:
  - {domain: "*", failure_mode: open, headers: draft-06}
  - {domain: prod/*, failure_mode: local, algorithm: fixed_window, time_zone: UTC, cooldown: 1m}
  - {domain: prod/*, unit: second, algorithm: token_bucket, burst: 20}
  - {domain: prod, body: problem}`), gatewayRules, perMinute("test", "k", 1)))

	const prod = "prod/gateway/http"
	assert.Equal(t,
		limits.Settings{Algorithm: algo.FixedWindow, FailureMode: limits.FailLocal, Headers: limits.Draft06, Body: limits.NoBody},
		rules.Domain(prod).Settings, "what descriptors' own limits get")

	second, month, own := match(t, rules, prod, "second=1"), match(t, rules, prod, "month=1"), match(t, rules, prod, "own=1")
	assert.Equal(t, limits.FailLocal, second.Settings.FailureMode)
	assert.Equal(t, algo.TokenBucket, second.Limits[0].Algorithm)
	assert.EqualValues(t, 20, second.Limits[0].Burst)
	assert.Equal(t, time.Minute, second.Limits[0].Cooldown)
	assert.Nil(t, second.Limits[0].Zone)

	assert.Equal(t, algo.FixedWindow, month.Limits[0].Algorithm)
	assert.Same(t, time.UTC, month.Limits[0].Zone)

	assert.Equal(t, limits.FailClosed, own.Settings.FailureMode)
	assert.Equal(t, algo.SlidingLog, own.Limits[0].Algorithm)
	assert.Zero(t, own.Limits[0].Burst)
	assert.Zero(t, own.Limits[0].Cooldown)

	other := match(t, rules, "test", "k=1")
	assert.Equal(t, limits.FailOpen, other.Settings.FailureMode)
	assert.Equal(t, limits.ChargeAlways, other.Limits[0].Charge)
}

func TestOverlayIsCheckedThoughItSelectsNothing(t *testing.T) {
	options := withOverlay(t, `overlay:
  - {unit: second}
  - {domain: a, algoritm: token_bucket}
  - {domain: a, algorithm: fixed_window, burst: 2}
  - {domain: a, algorithm: leaky_bucket}
  - {domain: a, unit: second, failure_mode: open}`)
	assert.Equal(t, `:2: error: an item of overlay has no "domain"
:3: error: unknown key "algoritm"; did you mean "algorithm"?
:4: error: burst does not apply to fixed_window; remove it, or set algorithm: token_bucket
:5: error: leaky_bucket needs max_wait, the longest that a request may be held, such as 500ms
:6: error: failure_mode is for a whole domain; move it to an entry without unit`,
		strings.ReplaceAll(parse(options).Problems.String(), options.Overlay, ""))
}

// pushedText stands for a control plane's resource.
type pushedText string

func pushed(text string) []config.Document { return []config.Document{pushedText(text)} }

func (pushedText) Weight() int64 { return 0 }

func (text pushedText) Tree() (string, yamlfile.Value, error) {
	var document yaml.Node
	err := yaml.Unmarshal([]byte(text), &document)
	return "pushed", yamlfile.ValueOf(document.Content[0]), err
}

func TestOverlayIsReloadedOverTheLatestPush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := withOverlay(t, "overlay: []")
		w := startWatch(t, "", options)
		assert.Empty(t, w.reports, "there are no rules yet")
		require.NoError(t, w.Push(pushed(perMinute("d", "k", 20_000))))
		assert.Equal(t, 20_000, w.nextAmount())

		write(t, options.Overlay, "overlay: [{domain: d, algorithm: sliding_log}]")
		require.ErrorContains(t, w.next().Err(), "sliding_log counts at most 10000")
		require.Error(t, w.Push(pushed(perMinute("d", "k", 30_000))))
		require.Error(t, w.Push(pushed(perMinute("d", "k", 30_000))))
		require.Error(t, w.next().Err())

		write(t, options.Overlay, "overlay: [{domain: d, algorithm: token_bucket}]")
		limit := clean(t, w.next()).Limits[0]
		assert.Equal(t, algo.TokenBucket, limit.Algorithm)
		assert.EqualValues(t, 30_000, limit.Amount)
	})
}
