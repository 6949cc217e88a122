//go:build faults

package quota

import (
	"fmt"
	"net/http"
	"slices"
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
