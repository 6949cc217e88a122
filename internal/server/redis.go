package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/certs"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/gaps"
	"envoy-rls/internal/fleet/overrides"
	"envoy-rls/internal/fleet/reports"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/redisbackend"
	"envoy-rls/internal/redisbackend/adopt"
	"envoy-rls/internal/redisbackend/iam"
	"envoy-rls/internal/telemetry"
	"envoy-rls/internal/telemetry/metrics"
)

// sharedRedis is the Redis that this replica shares with the others. Wherever one is taken, nil means that there is
// none, and that the replica is alone with its memory.
type sharedRedis struct {
	backend *redisbackend.Backend
	adopter engine.Adopter // nil unless envoyproxy/ratelimit's counts are adopted
	census  *reports.Census
	metrics *metrics.Redis
	tasks   []task // that run as long as the backend does
}

// newSharedRedis returns nil if no Redis is given.
func newSharedRedis(c Redis, replicas int, monitor *telemetry.Telemetry, log *zap.Logger) (*sharedRedis, error) {
	if !c.On {
		return nil, nil
	}
	counts := monitor.Redis(append(slices.Clone(redisbackend.ErrorKinds), settleDropped))
	options := c.Options
	options.Logger, options.Observer = log, counts
	if c.TLS.On {
		var err error
		if options.TLS, err = certs.Client(c.TLS.Options, log); err != nil {
			return nil, fmt.Errorf("TLS for Redis: %w", err)
		}
	}
	tokens, err := newTokens(c, log)
	if err != nil {
		return nil, err
	}
	if tokens != nil {
		options.Token, options.ConnectionAge = tokens.Password, iam.ConnectionAge
	}
	backend, err := redisbackend.New(redisbackend.Options{Options: options, Batches: counts, OneSlot: !c.CrossSlot})
	if err != nil {
		return nil, err
	}
	log.Info("Counters are in Redis", zap.Stringer("redis", options.Target))

	shared := &sharedRedis{backend: backend, metrics: counts, census: reports.NewCensus(max(replicas, 1), counts.Replicas, log)}
	if tokens != nil {
		shared.tasks = append(shared.tasks, tokens.Run)
	}
	if c.Adopt {
		log.Info("Adopting the usage that envoyproxy/ratelimit has counted for limits of a day or longer")
		adopter := adopt.New(adopt.Options{Redis: backend, Prefix: options.Prefix, Timeout: options.Timeout, Logger: log})
		shared.adopter = adopter
		if c.AdoptOnce {
			shared.tasks = append(shared.tasks, adopter.Run)
		}
	}
	return shared, nil
}

// newTokens returns nil unless logins are by IAM.
func newTokens(c Redis, log *zap.Logger) (*iam.Keeper, error) {
	switch {
	case c.AWS != nil:
		source, err := c.AWS.Source()
		if err != nil {
			return nil, fmt.Errorf("AWS IAM for Redis: %w", err)
		}
		return iam.NewKeeper(source, log), nil
	case c.Google:
		return iam.NewKeeper(iam.Google, log), nil
	default:
		return nil, nil
	}
}

// serving returns a task that runs others which have a last word for Redis. It keeps the connections open past the end of
// its context, until those have returned or leaveTimeout has passed. Closing them then ends the wait for a Redis that
// does not answer.
func (r *sharedRedis) serving(users ...task) task {
	return func(ctx context.Context) {
		connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
		var backend, using sync.WaitGroup
		if r != nil {
			backend.Go(func() { r.backend.Run(connected) })
			for _, t := range r.tasks {
				backend.Go(func() { t(connected) })
			}
		}
		for _, user := range users {
			using.Go(func() { user(ctx) })
		}
		<-ctx.Done()
		defer time.AfterFunc(leaveTimeout, disconnect).Stop()
		using.Wait()
		disconnect()
		backend.Wait()
	}
}

func newBoard(redis *sharedRedis, name string) board.Board {
	if redis == nil {
		return board.NewMemory()
	}
	return redis.backend.Board(name)
}

func newTables(redis *sharedRedis, core *engine.Engine, log *zap.Logger) *tables.Keeper {
	return tables.New(tables.Options{Store: tableStore(redis), Names: newBoard(redis, "tables"), Enforce: core.SetTables, Log: log})
}

func tableStore(redis *sharedRedis) tables.Store {
	if redis == nil {
		return nil
	}
	return redis.backend.Tables()
}

func newOverrides(redis *sharedRedis, core *engine.Engine, log *zap.Logger) *overrides.Store {
	return overrides.NewStore(newBoard(redis, "overrides"), tables.NewOwn(tableStore(redis), "ended-overrides", log, nil), core, log)
}

func newGaps(redis *sharedRedis, log *zap.Logger) *gaps.Record {
	var watch gaps.Watch
	if redis != nil {
		watch = redis.backend.Watch()
	}
	return gaps.New(tables.NewOwn(tableStore(redis), "gaps", log, nil), watch, log)
}

// redisState sums up the shards for the status page and the health check.
func redisState(redis *sharedRedis) admin.Redis {
	if redis == nil {
		return admin.Redis{State: admin.NoRedis}
	}
	state := redis.backend.State()
	answer := admin.Redis{State: admin.RedisDown, Address: state.Target, Error: state.Error}
	answer.EvictionPolicy, answer.EvictionUnknown = state.Eviction.Policy, !state.Eviction.Known
	for _, shard := range state.Shards {
		if answer.Full = answer.Full || shard.Full; shard.Up {
			answer.State = admin.RedisDegraded
		} else {
			answer.Since, answer.Error = shard.Since, cmp.Or(answer.Error, shard.Error)
		}
	}
	if state.Up {
		answer.State = admin.RedisUp
	}
	return answer
}
