// Package gctune makes the garbage collector suit a service whose live heap is a few megabytes and whose every call
// leaves garbage. With Go's defaults it would collect hundreds of times a second. It knows nothing of rate limits.
package gctune

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// headroom is how much garbage may build up between collections. A live heap larger than this gets Go's default.
	headroom = 32 << 20

	defaultPercent = 100
	minimumHeap    = 4 << 20 // Go does not collect below this, times the percentage
)

// Apply tunes the collector for the rest of the process's life. It leaves alone what GOGC and GOMEMLIMIT have set.
var Apply = sync.OnceFunc(func() {
	if os.Getenv("GOMEMLIMIT") == "" {
		if container, err := memlimit.FromCgroup(); err == nil && container < math.MaxInt64 {
			debug.SetMemoryLimit(int64(container / 4 * 3)) // The rest is for the binary and the sockets.
		}
	}
	if os.Getenv("GOGC") == "" {
		retune(struct{}{})
	}
})

// retune sets the target from the live heap, and has itself called again after the next collection. A fixed
// percentage would be too little for a few rules or too much for very many.
func retune(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(samples)
	var live uint64
	for _, s := range samples {
		live += s.Value.Uint64()
	}
	debug.SetGCPercent(percent(live))
	runtime.AddCleanup(new(*byte), retune, struct{}{})
}

func percent(live uint64) int {
	return max(int(100*headroom/max(live, minimumHeap)), defaultPercent)
}
