// Package statsd pushes [refstats] to a StatsD or DogStatsD server, in the form that envoyproxy/ratelimit sends.
//
// It knows nothing of rules or calls, and no call waits for it.
package statsd

import (
	"context"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/telemetry/refstats"
)

// Sink is a kind of server.
type Sink interface {
	// flush calls read only once it can send, so that counts wait out a server's absence.
	flush(ctx context.Context, read func() refstats.Changes) error
}

// flushTimeout bounds a flush, and so how long the last one can delay the process's exit.
const flushTimeout = 2 * time.Second

// Push flushes to a sink at each interval, and once more when ctx ends.
//
// Unless the server is expected, it says nothing of failures before the first success: StatsD is on by default, and
// most deployments have no server.
func Push(ctx context.Context, stats *refstats.Stats, sink Sink, interval time.Duration, expected bool, logger *zap.Logger) {
	reader, ticker := stats.NewReader(), time.NewTicker(interval)
	defer ticker.Stop()
	for warn, last := expected, false; !last; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			last = true
		}
		flushCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		err := sink.flush(flushCtx, reader.Read)
		cancel()
		if err != nil && warn {
			logger.Warn("Cannot send statistics; trying again at each flush", zap.Error(err))
		}
		warn = err == nil
	}
}

// maxTimings is about how many response times a flush sends. More calls than that are sampled.
const maxTimings = 1000

// oneIn returns how many calls each timing stands for. It is a power of two, so that the server gets it back exactly
// from the sample rate.
func oneIn(calls uint64) uint64 {
	n := uint64(1)
	for calls/n > maxTimings {
		n *= 2
	}
	return n
}
