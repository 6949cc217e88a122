//go:build faults

package quota

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func (fs flows) setRate(rate int64) {
	for _, f := range fs {
		f.rate.Store(rate)
	}
}

// burst sends requests to the first Envoy, one after another, and returns how many were not admitted.
func (m *mesh) burst(tenant string, requests int) (refused int) {
	for range requests {
		if status(http.DefaultClient, m.Envoys[0].URL, tenant) != http.StatusOK {
			refused++
		}
	}
	return refused
}

// The tenants run side by side, so that they wait for the same minutes.
func TestSmallLimitsOverTenEnvoys(t *testing.T) {
	const envoys = 10
	m := startMesh(t, fmt.Sprintf(`
  - {key: tenant, value: minute, rate_limit: {algorithm: fixed_window, requests_per_unit: 3, unit: minute}}
  - {key: tenant, value: bursts-window, rate_limit: {algorithm: fixed_window, requests_per_unit: 100, unit: minute}}
  - {key: tenant, value: bursts-bucket, rate_limit: {algorithm: token_bucket, requests_per_unit: 100, unit: minute}}
  - {key: tenant, value: bursts-large, rate_limit: {algorithm: fixed_window, requests_per_unit: 1500, unit: minute}}
  - {key: tenant, rate_limit: {algorithm: fixed_window, requests_per_unit: 100, unit: day, time_zone: %s}}
`, midday()), nil)
	m.grow(envoys)
	each := func(rate int64) []int64 { return slices.Repeat([]int64{rate}, envoys) }

	// The run starts 20 s into a minute, so windows end at 40 s, 100 s and so on.
	const offset = 20 * time.Second
	time.Sleep(time.Until(time.Now().Add(time.Minute - offset).Truncate(time.Minute).Add(offset)))
	minute, cold, warm := m.offer("minute", each(2)...), m.offer("cold", each(10)...), m.offer("warm", each(1)...)
	m.runUntil(1)
	warm.setRate(0)

	sent, refused := 0, map[string]int{}
	for _, second := range []int{7, 67, 127} {
		m.runUntil(second)
		for tenant, requests := range map[string]int{"bursts-window": 80, "bursts-bucket": 80, "bursts-large": 1200} {
			refused[tenant] += m.burst(tenant, requests)
		}
		sent++
		m.runUntil(second + 10)
		switch second {
		case 7:
			warm.setRate(10)
			m.runUntil(45)
			cold.setRate(0)
		case 127:
			cold.setRate(10)
		}
	}
	m.runUntil(159)

	windows := []int{minute.between(0, 39).admitted, minute.between(39, 99).admitted, minute.between(99, 159).admitted}
	t.Logf("3 a minute: %v", windows)
	assert.LessOrEqual(t, windows[0], 3+envoys)
	assert.Equal(t, []int{3, 3}, windows[1:])

	t.Logf("100 a day: %d from cold, %d when warm, and %d more after 90 s without a request",
		cold.between(0, 45).admitted, warm.between(0, 159).admitted, cold.between(45, 159).admitted)
	for _, daily := range []flows{cold, warm} {
		assert.GreaterOrEqual(t, daily.between(0, 159).admitted, 100)
		assert.LessOrEqual(t, daily.between(0, 159).admitted, 100+envoys)
	}
	assert.Zero(t, cold.between(45, 159).admitted)
	assert.Positive(t, cold.between(137, 159).refused)

	t.Logf("refused of %d bursts of 80%% of the limit: %v", sent, refused)
	assert.Less(t, refused["bursts-window"], sent*80*2/100+1)
	assert.Less(t, refused["bursts-bucket"], sent*80*2/100+1)
	assert.Less(t, refused["bursts-large"], sent*1200*2/100)
}

// Envoy reports 2.5 s before and after each minute ends, so no report says on which side of it a burst was.
func TestBurstsAtTheEndOfAWindow(t *testing.T) {
	m := startMesh(t, `
  - {key: tenant, rate_limit: {algorithm: fixed_window, requests_per_unit: 100, unit: minute}}
  - {key: tenant, value: sliding, rate_limit: {algorithm: sliding_counter, requests_per_unit: 100, unit: minute}}
  - {key: tenant, value: large-window, rate_limit: {algorithm: fixed_window, requests_per_unit: 1250, unit: minute}}
  - {key: tenant, value: large-log, rate_limit: {algorithm: sliding_log, requests_per_unit: 1250, unit: minute}}
  - {key: tenant, value: bucket, rate_limit: {algorithm: token_bucket, requests_per_unit: 100, unit: second, unit_multiplier: 12}}
`, nil)
	end := time.Now().Add(time.Minute + 3*time.Second).Truncate(time.Minute)
	until := func(seconds float64) { time.Sleep(time.Until(end.Add(time.Duration(seconds * float64(time.Second))))) }
	until(-2.5)
	m.burst("greedy", 1) // The first request starts Envoy's timer.

	var clients sync.WaitGroup
	for tenant, c := range map[string]struct{ requests, period int }{
		"window": {80, 60}, "sliding": {80, 60}, "large-window": {1000, 60}, "large-log": {1000, 60}, "bucket": {80, 12},
	} {
		clients.Go(func() {
			sent, refused := 0, 0
			for second := -2; second < 180; second += c.period {
				until(float64(second))
				sent, refused = sent+c.requests, refused+m.burst(tenant, c.requests)
			}
			t.Logf("%s: %d of %d refused", tenant, refused, sent)
			assert.Less(t, refused, sent*2/100, tenant)
		})
	}
	// This one has had no use for the minute before, and its first report looks like the others'.
	admitted := 0
	for _, second := range []float64{0.5, 4, 10, 20, 57} {
		until(second)
		admitted += 150 - m.burst("greedy", 150)
	}
	t.Logf("a client that begins just after the window: %d admitted", admitted)
	assert.Equal(t, 100, admitted)
	clients.Wait()
}
