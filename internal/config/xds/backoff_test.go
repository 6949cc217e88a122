package xds

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBackoff(t *testing.T) {
	growing := Backoff{Initial: time.Second, Max: 10 * time.Second, Factor: 3}
	for failures, seconds := range map[int]float64{0: 1, 1: 3, 2: 9, 3: 10, 100_000: 10} {
		assert.Equal(t, seconds, growing.wait(failures).Seconds())
	}
	assert.Equal(t, 10*time.Second, Backoff{Initial: 10 * time.Second, Factor: 0.5, Jitter: true}.wait(4))

	growing.Jitter = true
	waits := map[time.Duration]bool{}
	for range 100 {
		wait := growing.wait(1)
		assert.InDelta(t, 2*time.Second, wait, float64(time.Second))
		waits[wait] = true
	}
	assert.Greater(t, len(waits), 1)
}
