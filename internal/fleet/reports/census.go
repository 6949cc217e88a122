package reports

import (
	"context"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/trouble"
)

// Census is one replica's count of all replicas, itself included: those whose report is recent. The local failure mode
// divides each limit by it.
//
// The count is needed most when the board is gone, so a failure leaves it as it was. A board that comes back empty would
// tell the first replica that it is alone and may use whole limits, so the count is the greatest of the last few answers.
type Census struct {
	replicas atomic.Int64
	observe  func(replicas int)
	log      *zap.Logger
	counting *trouble.Log
	answers  [3]int // the latest first
}

// NewCensus takes the count that holds until the board has answered. observe hears that, and then each change.
func NewCensus(assumed int, observe func(replicas int), log *zap.Logger) *Census {
	c := &Census{observe: observe, log: log, counting: trouble.NewLog(log,
		"Cannot count the replicas, so the local failure mode would divide limits by a number that may be wrong",
		"Replicas are counted again")}
	c.replicas.Store(int64(assumed))
	observe(assumed)
	return c
}

// Replicas returns the count as last known. It is safe for concurrent use.
func (c *Census) Replicas() int { return int(c.replicas.Load()) }

func (c *Census) count(ctx context.Context, reports board.Board) {
	running, err := reports.Count(ctx, reportLife-goneAfter)
	c.counting.Record(ctx, err)
	if err != nil {
		return
	}
	copy(c.answers[1:], c.answers[:])
	c.answers[0] = max(running, 1)
	count := slices.Max(c.answers[:])
	if c.replicas.Swap(int64(count)) != int64(count) {
		c.log.Info("The number of replicas changed", zap.Int("replicas", count))
		c.observe(count)
	}
}
