package redisbackend

import (
	"context"
	_ "embed"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"envoy-rls/internal/redisbackend/redisconn"
)

// syncEvery is how often the clock is set by Redis's, while scripts depend on it.
const syncEvery = 10 * time.Second

// clock is this replica's idea of Redis's time. Each script's reply keeps it in step. Scripts are given it in case their
// server refuses them TIME, and it is then set by a plain TIME command, so that replicas still agree. Where that is refused
// too, it is this host's.
type clock struct {
	offset atomic.Int64 // of Redis's from this host's, as a time.Duration
	needed chan struct{}
}

func (c *clock) at(now time.Time) time.Time { return now.Add(time.Duration(c.offset.Load())) }

// heard takes Redis's time from some moment of a round trip, and returns the offset. That changes only as far as it must
// to agree, so it stays 0 where the clocks are in step.
func (c *clock) heard(redisTime, sent time.Time, took time.Duration) time.Duration {
	most, old := redisTime.Sub(sent), time.Duration(c.offset.Load())
	offset := min(max(old, most-took), most)
	if offset != old {
		c.offset.Store(int64(offset))
	}
	return offset
}

// need says that a script has gone by the clock.
func (c *clock) need() {
	select {
	case c.needed <- struct{}{}:
	default:
	}
}

func (b *Backend) keepClock(ctx context.Context) {
	var said string
	for {
		select {
		case <-b.clock.needed:
		case <-ctx.Done():
			return
		}
		message := "Redis refuses TIME in scripts, so this replica reads Redis's clock with a plain TIME and passes it to them"
		if !b.setClock(ctx) && b.clock.offset.Load() == 0 {
			message = "Redis refuses TIME, so counters go by each replica's own clock: keep those in step"
		}
		if message != said && ctx.Err() == nil {
			b.log.Warn(message, zap.Duration("offset", time.Duration(b.clock.offset.Load())))
			said = message
		}
		select {
		case <-time.After(syncEvery):
		case <-ctx.Done():
			return
		}
	}
}

// setClock takes the quickest of a few readings, since the reading may be from any moment of its round trip.
func (b *Backend) setClock(ctx context.Context) (set bool) {
	const readings = 3
	if b.Layout().Topology() == redisconn.Proxy { // twemproxy hangs up on TIME.
		return false
	}
	quickest := time.Second
	for range readings {
		sent := time.Now()
		reply, err := b.Command(ctx, b.Key("time"), "time").Int64Slice()
		if took := time.Since(sent); err == nil && len(reply) == 2 && took < quickest {
			b.clock.offset.Store(int64(time.Unix(reply[0], reply[1]*1000).Sub(sent.Add(took / 2))))
			quickest, set = took, true
		}
	}
	return set
}

//go:embed now.lua
var nowScript string

// Eval is [redisconn.Deployment.Command] for a script that touches only KEYS[1]. The script finds the time in the local
// now, in milliseconds since the epoch.
func (b *Backend) Eval(ctx context.Context, source, key string, args ...any) *redis.Cmd {
	command := append([]any{"eval", nowScript + source, 1, key}, args...)
	return b.Command(ctx, key, append(command, b.clock.at(time.Now()).UnixMilli())...)
}

// evalByDigest is [Backend.Eval] for what runs often. It sends the script only to a server that lacks it.
func (b *Backend) evalByDigest(ctx context.Context, source, key string, args ...any) *redis.Cmd {
	command := append([]any{"evalsha", redis.NewScript(nowScript + source).Hash(), 1, key}, args...)
	reply := b.Command(ctx, key, append(command, b.clock.at(time.Now()).UnixMilli())...)
	if redis.HasErrorPrefix(reply.Err(), "NOSCRIPT") {
		return b.Eval(ctx, source, key, args...)
	}
	return reply
}
