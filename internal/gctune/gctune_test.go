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
		liveMiB, madeMiB uint64
		want             int
	}{
		{4, 0, 50}, {4, 8, 100}, {4, 32, 400}, {4, 64, 800}, {4, 1000, 1000},
		{0, 1000, 1000}, {8, 1000, 500}, {40, 1000, 100}, {100, 1000, 100}, {100, 4, 50},
	} {
		previous := collection{at: time.Unix(1, 0), allocated: 7 << 20}
		latest := collection{at: previous.at.Add(2 * interval), allocated: previous.allocated + c.madeMiB<<20, live: c.liveMiB << 20}
		assert.Equal(t, c.want, tuning{since: previous}.after(latest).percent(latest.live), c)
	}
}

func TestABriefBurstChangesNothing(t *testing.T) {
	quiet := tuning{}
	assert.Equal(t, quiet, quiet.after(collection{at: quiet.since.at.Add(interval / 10), allocated: maxHeadroom}))
}

func TestALullDoesNotTakeAllTheHeadroom(t *testing.T) {
	busy := tuning{headroom: 32 << 20}
	assert.InDelta(t, 24<<20, busy.after(collection{at: busy.since.at.Add(time.Minute)}).headroom, 1)
}

var garbage []byte

func TestTheTargetRisesAndFallsWithTheLoad(t *testing.T) {
	t.Setenv("GOGC", "")
	await := func(what string, bytes int, busy time.Duration, fits func(percent uint64) bool) {
		testenv.Eventually(t, what, func() bool {
			for range bytes >> 16 {
				garbage = make([]byte, 1<<16)
			}
			for start := time.Now(); time.Since(start) < busy; {
				runtime.Gosched()
			}
			runtime.GC()
			sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(sample)
			return fits(sample[0].Value.Uint64())
		})
	}
	Apply()
	await("a high target", 4*maxHeadroom, 0, func(percent uint64) bool { return percent > 400 })
	await("the least", 0, interval, func(percent uint64) bool { return percent == leastPercent })
}
