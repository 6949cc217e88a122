package server

import (
	"context"
	"sync/atomic"
	"time"

	"envoy-rls/internal/fleet/gaps"
	"envoy-rls/internal/fleet/reports"
	"envoy-rls/internal/ledger"
	"envoy-rls/internal/telemetry"
)

// settleDropped is the kind of Redis error under which a lost settle is counted as well.
const settleDropped = "settle_dropped"

// backlog shows what the engine's ledger holds and what it has lost: in metrics, in reports, and as gaps in usage.
type backlog struct {
	ledger *ledger.Ledger // set once the engine is built

	missing  *gaps.Record
	count    func(ledger.Loss)
	lastLoss atomic.Pointer[time.Time]
	redis    *sharedRedis
}

func newBacklog(redis *sharedRedis, missing *gaps.Record, monitor *telemetry.Telemetry) *backlog {
	b := &backlog{redis: redis, missing: missing}
	b.count = monitor.Ledger(func() ledger.Waiting { return b.ledger.Waiting() })
	return b
}

func (b *backlog) dropped(loss ledger.Loss) {
	b.count(loss)
	b.lastLoss.Store(new(time.Now().UTC()))
	if loss.Settle {
		b.redis.metrics.Error(settleDropped)
	} else {
		b.missing.Add(loss.From, loss.To)
	}
}

func (b *backlog) report() (r reports.Backlog) {
	waiting := b.ledger.Waiting()
	r.Counters, r.Settles = waiting.Counters, waiting.Settles
	if at := b.lastLoss.Load(); at != nil {
		r.Dropped = *at
	}
	return r
}

// run delivers until ctx ends. What is then left is lost with the process, and noted as a gap if Redis takes that.
func (b *backlog) run(ctx context.Context) {
	b.ledger.Run(ctx)
	b.ledger.Abandon(time.Now())
	b.missing.Flush(context.WithoutCancel(ctx))
}
