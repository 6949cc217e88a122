package rls

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const jsonCall = `{"domain": "shop", "descriptors": [{"entries": [{"key": "user", "value": "u1"}]}], "hits_addend": 2}`

func post(s *fixture, body io.Reader) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	s.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/json", body))
	return recorder
}

func TestJSONAnswersWithTheVerdictsStatus(t *testing.T) {
	atMidnight(t, func(t *testing.T) {
		s := newFixture(t, twoADay)
		allowed := post(s, strings.NewReader(jsonCall))
		assert.Equal(t, http.StatusOK, allowed.Code)
		assert.Equal(t, "application/json", allowed.Header().Get("Content-Type"))
		assert.JSONEq(t, `{"overallCode": "OK", "statuses": [{"code": "OK", "durationUntilReset": "86400s",
			"currentLimit": {"name": "daily", "requestsPerUnit": 2, "unit": "DAY"}}]}`, allowed.Body.String())

		refused := post(s, strings.NewReader(jsonCall))
		assert.Equal(t, http.StatusTooManyRequests, refused.Code)
		assert.Equal(t, "86400", refused.Header().Get("Retry-After"))
		assert.Contains(t, refused.Body.String(), "OVER_LIMIT")
	})
}

func TestJSONErrorsNameTheirCause(t *testing.T) {
	long := jsonCall + strings.Repeat(" ", MaxJSONBytes)
	for _, c := range []struct {
		body  io.Reader
		code  int
		cause string
	}{
		{strings.NewReader(""), http.StatusBadRequest, "not a RateLimitRequest"},
		{strings.NewReader(`{"domian": "shop"}`), http.StatusBadRequest, "domian"},
		{strings.NewReader(`{"domain": "shop"}`), http.StatusBadRequest, "no descriptors"},
		{strings.NewReader(long), http.StatusRequestEntityTooLarge, "1048576 bytes"},
		{io.MultiReader(strings.NewReader(long)), http.StatusRequestEntityTooLarge, "1048576 bytes"}, // of unknown length
		{strings.NewReader(long[:MaxJSONBytes]), http.StatusInternalServerError, "Redis is down"},
	} {
		got := post(newFixtureWith(t, twoADay, withoutRedis()), c.body)
		assert.Equal(t, c.code, got.Code, c.cause)
		assert.Contains(t, got.Body.String(), c.cause)
	}
}
