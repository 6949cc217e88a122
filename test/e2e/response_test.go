package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
)

// twoADay starts a stack whose users get two requests a day, with the given
// domain-level settings and without Envoy's own X-RateLimit headers.
func twoADay(t *testing.T, settings string) *testenv.Stack {
	options := shipped(t)
	options.EnvoyConfig = testenv.Replace(t, options.EnvoyConfig, "DRAFT_VERSION_03", `"OFF"`)
	options.Rules = ruleFile(t, settings+`
domain: api
descriptors:
  - {key: user, rate_limit: {name: daily, algorithm: token_bucket, requests_per_unit: 2, unit: day}}
`)
	return testenv.StartStack(t, options)
}

// halfADay is the wait for the next of two tokens a day, and slack is how far
// the test's own running time may shorten it, both in seconds.
const halfADay, slack = 43200, 60

func TestDraft06HeadersReachTheClient(t *testing.T) {
	t.Parallel()
	stack := twoADay(t, "headers: draft-06")

	first := testenv.Get(t, stack.URL(0), "x-user-id", "alice")
	assert.Equal(t, 2, number(t, first, "RateLimit-Limit"))
	assert.Equal(t, 1, number(t, first, "RateLimit-Remaining"))
	assert.Positive(t, number(t, first, "RateLimit-Reset"))
	assert.Empty(t, first.Header.Get("Retry-After"))

	_, refusal := drain(t, stack, "/", "x-user-id", "alice")
	assert.Equal(t, 0, number(t, refusal, "RateLimit-Remaining"))
	assert.InDelta(t, halfADay, number(t, refusal, "Retry-After"), slack)
	assert.Empty(t, refusal.Body)
}

func TestDraft11HeadersReachTheClient(t *testing.T) {
	t.Parallel()
	stack := twoADay(t, "headers: draft-11")

	first := testenv.Get(t, stack.URL(0), "x-user-id", "alice")
	assert.Equal(t, `"daily";q=2;w=86400`, first.Header.Get("RateLimit-Policy"))
	assert.Regexp(t, `^"daily";r=1;t=\d+$`, first.Header.Get("RateLimit"))

	_, refusal := drain(t, stack, "/", "x-user-id", "alice")
	assert.Equal(t, `"daily";r=0;t=`+refusal.Header.Get("Retry-After"), refusal.Header.Get("RateLimit"))
}

func TestProblemBodyReachesTheClient(t *testing.T) {
	t.Parallel()
	stack := twoADay(t, "body: problem")

	first := testenv.Get(t, stack.URL(0), "x-user-id", "alice")
	assert.Equal(t, "hello\n", first.Body)
	assert.NotContains(t, first.Header.Values("Content-Type"), "application/problem+json")

	_, refusal := drain(t, stack, "/", "x-user-id", "alice")
	assert.Equal(t, []string{"application/problem+json"}, refusal.Header.Values("Content-Type"))
	assert.Contains(t, refusal.Body, `"daily"`)
	assert.Contains(t, refusal.Body, refusal.Header.Get("Retry-After"))
}

// The filter fails open, so a value that made the call fail would pass every time.
func TestOddHeaderValuesAreLimitedLikeAnyOther(t *testing.T) {
	t.Parallel()
	stack := twoADay(t, "")
	for name, user := range map[string]string{
		"invalid UTF-8":       "caf\xe9",
		"other invalid UTF-8": "caf\xe8",
		"replacement rune":    "caf\uFFFD",
		"50 KiB":              strings.Repeat("x", 50<<10),
	} {
		assert.Equal(t, []int{ok, ok, refused}, send(t, stack, 3, "/", "x-user-id", user), name)
	}
}
