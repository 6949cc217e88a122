package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

// The route is that of docs/reservations.md.
func capped(t *testing.T, limit string) testenv.StackOptions {
	options := byHeaders(t, "unit: day")
	options.Rules = ruleFile(t, "{domain: in-flight, descriptors: [{key: api_key, rate_limit: {algorithm: concurrency, "+limit+"}}]}")
	return options
}

var costs = []string{"x-api-key", "k", "x-max-tokens", "1"}

func TestOneRequestAfterAnotherNeverMeetsACapOfOne(t *testing.T) {
	m := startMesh(t, capped(t, "max: 1"), model)
	statuses := map[int]int{}
	for _, status := range send(t, m.Stack, 500, "/whole?used=1", costs...) {
		statuses[status]++
	}
	assert.Equal(t, map[int]int{ok: 500}, statuses)
}

func TestRequestsQueueForAPlace(t *testing.T) {
	m := startMesh(t, capped(t, "max: 2, max_wait: 20s"), func(w http.ResponseWriter, _ *http.Request, wait func()) {
		wait()
		w.Header().Set("x-tokens-used", "1")
	})
	var flights []*flight
	for range 6 {
		flights = append(flights, m.start("/", "", costs...))
	}
	for round := range 3 {
		m.awaitInFlight(2)
		m.letGo()
		m.awaitSettles(2 * (round + 1))
	}
	for _, f := range flights {
		require.Equal(t, ok, f.await().Status)
	}
	_, most := m.counts()
	assert.Equal(t, 2, most)
	assert.Zero(t, m.counter("in-flight", "api_key=k").Reservations)
}
