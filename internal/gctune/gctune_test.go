package gctune

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
)

func TestHeadroomFollowsTheLoad(t *testing.T) {
	for _, c := range []struct {
		liveMiB, mibPerSecond uint64
		want                  int
	}{
		{4, 0, 100}, {4, 8, 100}, {4, 32, 400}, {4, 64, 800}, {4, 1000, 800},
		{0, 1000, 800}, {8, 1000, 400}, {32, 1000, 100}, {1000, 1000, 100},
	} {
		previous := collection{at: time.Unix(0, 0), allocated: 7 << 20}
		latest := collection{at: time.Unix(1, 0), allocated: previous.allocated + c.mibPerSecond<<20, live: c.liveMiB << 20}
		assert.Equal(t, c.want, tuning{since: previous}.after(latest).percent(latest.live), c)
	}
}

func TestABriefBurstChangesNothing(t *testing.T) {
	quiet := tuning{since: collection{at: time.Unix(0, 0)}}
	assert.Equal(t, quiet, quiet.after(collection{at: quiet.since.at.Add(interval / 10), allocated: maxHeadroom}))
}

var garbage []byte

func TestTheTargetRisesAndFallsWithTheLoad(t *testing.T) {
	t.Setenv("GOGC", "")
	await := func(what string, bytes int, fits func(percent uint64) bool) {
		testenv.Eventually(t, what, func() bool {
			for range bytes >> 16 {
				garbage = make([]byte, 1<<16)
			}
			runtime.GC()
			sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(sample)
			return fits(sample[0].Value.Uint64())
		})
	}
	Apply()
	for range 2 {
		await("a high target", 4*maxHeadroom, func(percent uint64) bool { return percent > 400 })
		await("Go's default", 0, func(percent uint64) bool { return percent == defaultPercent })
	}
}
