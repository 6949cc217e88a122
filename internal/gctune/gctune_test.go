package gctune

import (
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
)

func TestHeadroomIsFixedUntilTheHeapOutgrowsIt(t *testing.T) {
	for megabytes, want := range map[uint64]int{0: 800, 4: 800, 8: 400, 32: 100, 1000: 100} {
		assert.Equal(t, want, percent(megabytes<<20), megabytes)
	}
}

func TestTheTargetFollowsTheLiveHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	await := func(what string, fits func(percent uint64) bool) {
		testenv.Eventually(t, what, func() bool {
			runtime.GC()
			sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(sample)
			return fits(sample[0].Value.Uint64())
		})
	}
	Apply()
	await("a high target", func(percent uint64) bool { return percent > 400 })
	rules := make([]byte, 2*headroom)
	await("Go's default", func(percent uint64) bool { return percent == defaultPercent })
	runtime.KeepAlive(rules)
	await("a high target again", func(percent uint64) bool { return percent > 400 })
}
