package redisbackend

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/limits"
)

const (
	// A replica that crashes is missed by the others within the sum of these.
	beatInterval = time.Second
	beatLife     = 3 * time.Second

	// rejoinBeats is how many beats the other replicas get to come back, after Redis has lost or outlived their last.
	rejoinBeats = 3

	leaveTimeout = 500 * time.Millisecond
)

//go:embed heartbeat.lua
var heartbeatScript string

// Replicas returns how many replicas of the service share this Redis and prefix, as last known.
func (b *Backend) Replicas() int { return int(b.replicas.Load()) }

type heartbeat struct {
	*Backend
	key, id   string
	counted   bool // Replicas is no longer a guess
	rejoining int  // beats for which the count may not fall
}

func newHeartbeat(b *Backend) *heartbeat {
	return &heartbeat{Backend: b, key: b.Key("replicas"), id: rand.Text()}
}

func (h *heartbeat) run(ctx context.Context) {
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	for {
		h.beat(ctx)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			h.Do(context.WithoutCancel(ctx), h.key, "zrem", h.key, h.id) // If this fails, the last beat lapses.
			return
		}
	}
}

func (h *heartbeat) beat(ctx context.Context) {
	reply, err := h.Eval(ctx, heartbeatScript, h.key, h.id, beatLife.Milliseconds()).Int64Slice()
	if err != nil || len(reply) != 2 {
		if !errors.Is(err, limits.ErrDown) && ctx.Err() == nil {
			h.log.Warn("Could not count the replicas", zap.Error(err))
		}
		return
	}
	count, joined := reply[0], reply[1] == 1
	if joined && h.counted {
		h.rejoining = rejoinBeats
	}
	if h.rejoining > 0 {
		h.rejoining--
		count = max(count, h.replicas.Load())
	}
	h.counted = true
	if h.replicas.Swap(count) != count {
		h.log.Info("The number of replicas changed", zap.Int64("replicas", count))
		h.observer.Replicas(int(count))
	}
}
