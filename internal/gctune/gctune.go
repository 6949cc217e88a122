// Package gctune makes the garbage collector suit a service whose live heap is a few megabytes and whose every call
// leaves garbage. With Go's defaults it would collect hundreds of times a second under heavy load.
// It knows nothing of rate limits.
package gctune

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// Headroom is the garbage that may build up between collections. It is what the service makes in this much time, so
	// collecting takes about a fiftieth of a core at any load, and a quiet service stays small.
	interval = 200 * time.Millisecond
	// keptInLull is the part of it that outlasts one quiet stretch, so that the next burst does not start from nothing.
	keptInLull = 0.75

	// Its bounds. The greatest is this many bytes or, if that is more, Go's default: as much as the live heap.
	leastPercent   = 50 // of the live heap
	maxHeadroom    = 40 << 20
	defaultPercent = 100

	minimumHeap = 4 << 20 // Go does not collect below this, times the percentage
)

// Apply tunes the collector for the rest of the process's life. It leaves alone what GOGC and GOMEMLIMIT have set.
var Apply = sync.OnceFunc(func() {
	if os.Getenv("GOMEMLIMIT") == "" {
		if container, err := memlimit.FromCgroup(); err == nil && container < math.MaxInt64 {
			debug.SetMemoryLimit(int64(container / 4 * 3)) // The rest is for the binary and the sockets.
		}
	}
	if os.Getenv("GOGC") == "" {
		retune(tuning{since: measure()})
	}
})

// collection is the state of the heap after one.
type collection struct {
	at        time.Time
	allocated uint64 // bytes, since the process began
	live      uint64 // bytes, with the stacks and globals, of which the percentage is taken too
}

func measure() collection {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"},
	}
	metrics.Read(samples)
	c := collection{at: time.Now(), allocated: samples[0].Value.Uint64()}
	for _, s := range samples[1:] {
		c.live += s.Value.Uint64()
	}
	return c
}

// tuning is the headroom that the load asks for, and the collection at which that was worked out.
type tuning struct {
	headroom float64 // bytes
	since    collection
}

// retune sets the target for the next collection, and has itself called again after that.
func retune(t tuning) {
	latest := measure()
	t = t.after(latest)
	debug.SetGCPercent(t.percent(latest.live))
	runtime.AddCleanup(new(*byte), retune, t)
}

// after judges the load over no less than the interval, so that a brief burst, such as the start, is not taken for it.
func (t tuning) after(latest collection) tuning {
	elapsed := latest.at.Sub(t.since.at)
	if elapsed < interval {
		return t
	}
	rate := float64(latest.allocated-t.since.allocated) / elapsed.Seconds()
	return tuning{headroom: max(rate*interval.Seconds(), t.headroom*keptInLull), since: latest}
}

func (t tuning) percent(live uint64) int {
	percentOf := func(bytes float64) int { return int(100 * bytes / float64(max(live, minimumHeap))) }
	greatest := max(percentOf(maxHeadroom), defaultPercent)
	return min(max(percentOf(t.headroom), leastPercent), greatest)
}
