package rls

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
)

// atMidnight runs a test on a clock that stands at the start of a day.
var atMidnight = synctest.Test

func assertJSON(t *testing.T, want string, m proto.Message) {
	t.Helper()
	got, err := protojson.Marshal(m)
	require.NoError(t, err)
	assert.JSONEq(t, want, string(got))
}

func TestEachDescriptorGetsAStatus(t *testing.T) {
	atMidnight(t, func(t *testing.T) {
		s := newFixture(t, twoADay+`
  - {key: staff, rate_limit: {unlimited: true}}
  - {key: bytes, rate_limit: {requests_per_unit: 6000000000, unit: minute, unit_multiplier: 10}}
`)
		assertJSON(t, `{"overallCode": "OK", "statuses": [
			{"code": "OK", "currentLimit": {"name": "daily", "requestsPerUnit": 2, "unit": "DAY"}, "limitRemaining": 1, "durationUntilReset": "43200s"},
			{"code": "OK", "limitRemaining": 4294967295},
			{"code": "OK"},
			{"code": "OK", "currentLimit": {"requestsPerUnit": 4294967295, "unit": "MINUTE", "unitMultiplier": 10},
			 "limitRemaining": 4294967295, "durationUntilReset": "600s"}
		]}`, s.call("user=u1", "staff=s1", "other=1", "bytes=b"))
	})
}

func TestARefusalSaysWhenAndWhy(t *testing.T) {
	atMidnight(t, func(t *testing.T) {
		s := newFixture(t, twoADay)
		s.call("user=u1", "user=u1")
		assertJSON(t, `{"overallCode": "OVER_LIMIT",
			"statuses": [{"code": "OVER_LIMIT", "currentLimit": {"name": "daily", "requestsPerUnit": 2, "unit": "DAY"}, "durationUntilReset": "43200s"}],
			"responseHeadersToAdd": [{"key": "Retry-After", "value": "43200"}],
			"dynamicMetadata": {"reason": "over_limit", "limit": "daily"}}`, s.call("user=u1"))
	})
}

func TestFailureModes(t *testing.T) {
	rules := func(mode string) string { return "headers: draft-06\nbody: problem\nfailure_mode: " + mode + twoADay }

	assertJSON(t, `{"overallCode": "OK", "statuses": [{"code": "OK"}], "dynamicMetadata": {"reason": "backend_failure", "limit": "daily"}}`,
		newFixtureWith(t, rules("open"), withoutRedis()).call("user=u1"))

	closed := newFixtureWith(t, rules("closed"), withoutRedis()).call("user=u1")
	assert.Equal(t, over, closed.GetOverallCode())
	assert.Equal(t, []string{"Retry-After: 1", "Content-Type: application/problem+json"}, headersOf(closed), "no made-up balance")
	assert.Contains(t, string(closed.GetRawBody()), "cannot be checked")

	_, err := newFixtureWith(t, rules("error"), withoutRedis()).send(t.Context(), encode(t, newRequest(t, "user=u1")))
	assert.Equal(t, codes.Unavailable, status.Code(err))
}

const stacked = `
descriptors:
  - key: user
    rate_limits:
      - {name: month, requests_per_unit: 1000, unit: month}
      - {name: burst, requests_per_unit: 2, unit: minute}
      - {name: trial, requests_per_unit: 1, unit: hour, shadow_mode: true}
  - {key: api_key, values: [secret-1, secret-2], rate_limit: {requests_per_unit: 5, unit: hour}}
`

func TestDraftHeadersDescribeTheTightestLiveLimit(t *testing.T) {
	const policy = `RateLimit-Policy: "burst";q=2;w=60, "month";q=1000;w=2592000, "5 per hour";q=5;w=3600`
	for style, want := range map[string][2][]string{
		"none": {nil, {"Retry-After: 60"}},
		"draft-06": {
			{"RateLimit-Limit: 2", "RateLimit-Remaining: 1", "RateLimit-Reset: 60"},
			{"Retry-After: 60", "RateLimit-Limit: 2", "RateLimit-Remaining: 0", "RateLimit-Reset: 60"},
		},
		"draft-11": {{`RateLimit: "burst";r=1;t=60`, policy}, {"Retry-After: 60", `RateLimit: "burst";r=0;t=60`, policy}},
	} {
		atMidnight(t, func(t *testing.T) {
			s := newFixture(t, "headers: "+style+stacked)
			assert.Equal(t, want[0], headersOf(s.call("user=u1", "api_key=secret-1")), style)
			s.call("user=u1")
			assert.Equal(t, want[1], headersOf(s.call("user=u1", "api_key=secret-1")), style)
		})
	}
}

func TestShadowModeShowsClientsNothing(t *testing.T) {
	s := newFixtureWith(t, "headers: draft-06\nbody: problem"+twoADay, engine.Options{Store: membackend.New(10, nil), Shadow: true})
	response := s.call("user=u1", "user=u1", "user=u1")
	assert.Equal(t, ok, response.GetOverallCode())
	assert.Empty(t, headersOf(response))
	assert.Empty(t, response.GetRawBody())
	assertJSON(t, `{"reason": "shadow", "limit": "daily"}`, response.GetDynamicMetadata())
}

func TestLimitHeadersPickAsTheReferenceDoes(t *testing.T) {
	atMidnight(t, func(t *testing.T) {
		s := newFixture(t, `
descriptors:
  - {key: a, rate_limit: {requests_per_unit: 2, unit: minute, cost: 2}}
  - {key: b, rate_limit: {requests_per_unit: 1, unit: hour}}
`)
		s.LimitHeaders = &HeaderNames{"L", "R", "T"}
		assert.Empty(t, headersOf(s.call("c=1")))
		assert.Equal(t, []string{"L: 1", "R: 0", "T: 3600"}, headersOf(s.call("b=1", "a=1")), "the first with least left")
		assert.Equal(t, []string{"Retry-After: 3600", "L: 2", "R: 0", "T: 3600"}, headersOf(s.call("b=1", "a=1")), "the last to refuse")
	})
}

func TestNoResetThatAClientSeesIsEarlierThanRetryAfter(t *testing.T) {
	atMidnight(t, func(t *testing.T) {
		s := newFixture(t, `
headers: draft-06
descriptors:
  - {key: second, rate_limit: {requests_per_unit: 1, unit: second}}
  - {key: day, rate_limit: {requests_per_unit: 1, unit: day}}
  - key: both
    rate_limits: [{name: second, requests_per_unit: 1, unit: second}, {name: day, requests_per_unit: 2, unit: day}]
`)
		for _, descriptors := range [][]string{{"second=a", "day=a"}, {"both=a"}} {
			s.call(descriptors...)
			refusal := s.call(descriptors...)
			assert.Subset(t, headersOf(refusal), []string{"Retry-After: 86400", "RateLimit-Reset: 86400"}, descriptors)
			assert.EqualValues(t, 86400, refusal.GetStatuses()[0].GetDurationUntilReset().GetSeconds(), descriptors)
		}
	})
}

func TestNoHeaderIsSentTwice(t *testing.T) {
	s := newFixture(t, "headers: draft-06"+twoADay)
	s.LimitHeaders = &Draft06Headers
	assert.Len(t, headersOf(s.call("user=u1")), 3)
}

func TestProblemBody(t *testing.T) {
	atMidnight(t, func(t *testing.T) {
		s := newFixture(t, "body: problem"+twoADay+"  - {key: api_key, values: [secret-1, secret-2], rate_limit: {requests_per_unit: 0, unit: day}}")
		assert.Empty(t, s.call("user=u1", "user=u1").GetRawBody())
		assert.JSONEq(t, `{"type": "about:blank", "title": "Too Many Requests", "limit": "daily", "retry_after": 43200,
			"detail": "The limit of 2 per day has been reached. Try again in 12h0m0s."}`, string(s.call("user=u1").GetRawBody()))

		never := s.call("api_key=secret-1")
		assert.Equal(t, []string{"Content-Type: application/problem+json"}, headersOf(never))
		assert.Contains(t, string(never.GetRawBody()), "Waiting will not help")
		assert.NotContains(t, string(never.GetRawBody()), "secret")
	})
}

func TestAnyNameStaysText(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		s := newFixture(t, "headers: draft-11\nbody: problem"+twoADay)
		s.Engine.Rules().Limits[0].Name = string(rapid.SliceOfN(rapid.Byte(), 1, 300).Draw(r, "name"))
		response := s.call("user=u1", "user=u1", "user=u1")
		assert.Regexp(r, `^[^"\\\x00-\x1f\x7f]+$`, response.GetStatuses()[0].GetCurrentLimit().GetName())
		assert.Regexp(r, `^RateLimit: "[ !#-\[\]-~]+";r=0;t=\d+$`, headersOf(response)[0])
		assert.True(r, json.Valid(response.GetRawBody()))
	})
	assert.Equal(t, "é%22%0D%0A", escape("é\"\r\n", breaksQuotes))
	assert.Equal(t, "%C3%A9", escape("é", breaksStructuredString))
}

func TestEchoedMetadata(t *testing.T) {
	s := newFixture(t, `
descriptors:
  - {key: a, metadata: {tier: gold, route: {to: east}}, rate_limit: {requests_per_unit: 9, unit: day}}
  - {key: b, metadata: {tier: tin, route: {to: west, weight: 2}}, rate_limit: {requests_per_unit: 9, unit: day}}
  - {key: spent, metadata: {lost: true}, rate_limit: {requests_per_unit: 0, unit: day}}
`)
	s.EchoMetadata = true
	request := newRequest(t, "a=caf?", "b=2", "spent=3", "own=4,more=5")
	request.HitsAddend = 2
	request.Descriptors[3].HitsAddend = wrapperspb.UInt64(0)
	request.Descriptors[3].Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 5, Unit: typev3.RateLimitUnit_HOUR}
	response, err := s.send(t.Context(), bytes.ReplaceAll(encode(t, request), []byte("caf?"), []byte("caf\xe9")))
	require.NoError(t, err)
	assertJSON(t, `{"reason": "over_limit", "limit": "spent", "domain": "shop", "hitsAddend": 2,
		"descriptors": [{"entries": ["a=caf\ufffd"]}, {"entries": ["b=2"]}, {"entries": ["spent=3"]},
			{"entries": ["own=4", "more=5"], "hitsAddend": 0, "limit": "requests_per_unit:5 unit:HOUR"}],
		"metadata": {"tier": "gold", "route": {"to": "east", "weight": 2}}}`, response.GetDynamicMetadata())
}

func TestAllowedResponsesAreTheBytesThatProtobufWrites(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		s := newFixture(t, fmt.Sprintf("headers: draft-06\ndescriptors: [{key: user, rate_limit: {name: %q, requests_per_unit: %d, unit: %s, unit_multiplier: %d}}]",
			rapid.StringMatching(`[a-z]{1,200}`).Draw(r, "name"), rapid.Uint64Range(1, limits.MaxAmount).Draw(r, "amount"),
			rapid.SampledFrom(limits.Units).Draw(r, "unit"), rapid.IntRange(1, 100).Draw(r, "multiplier")))
		encoded, err := s.serve(t.Context(), inMemory(encode(t, newRequest(t, "user=u1", "other=1"))))
		require.NoError(r, err)
		var response rlsv3.RateLimitResponse
		require.NoError(r, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(encoded, &response))
		assert.Equal(r, encode(t, &response), encoded)
	})
}
