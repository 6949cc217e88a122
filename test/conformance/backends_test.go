package conformance

import (
	"context"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/redisbackend/script"
	"envoy-rls/internal/testenv"
)

// newBackend makes a backend with no counters.
type newBackend func(t require.TestingT) limits.Backend

func newMemory(require.TestingT) limits.Backend { return membackend.New(1_000_000) }

func startRedis(t *testing.T) newBackend {
	client := redis.NewClient(&redis.Options{Addr: testenv.StartRedis(t).Addr, ReadTimeout: -1})
	t.Cleanup(func() { _ = client.Close() })
	require.NoError(t, client.ScriptLoad(t.Context(), script.Source).Err())
	made := 0
	return func(t require.TestingT) limits.Backend {
		made++
		return &pinnedRedis{t, client, strconv.Itoa(made) + ":"}
	}
}

func onBothBackends(t *testing.T, test func(*testing.T, newBackend)) {
	t.Run("memory", func(t *testing.T) { test(t, newMemory) })
	t.Run("redis", func(t *testing.T) { test(t, startRedis(t)) })
}

// pinnedRedis runs the script at each ticket's time. Keys expire by the real clock, so it makes them last.
type pinnedRedis struct {
	t      require.TestingT
	client *redis.Client
	prefix string
}

func (r *pinnedRedis) Decide(t *limits.Ticket) {
	ctx := context.Background()
	batch := script.Batch{Clock: t.Now}
	batch.Add(t.Checks)
	tx := r.client.TxPipeline()
	reply := tx.Do(ctx, batch.AppendArgs([]any{"evalsha", script.SHA}, r.prefix)...)
	for _, c := range t.Checks {
		tx.Persist(ctx, script.Key(r.prefix, c.Counter))
	}
	_, err := tx.Exec(ctx)
	require.NoError(r.t, err)
	text, err := reply.Text()
	require.NoError(r.t, err)
	require.NoError(r.t, batch.Resolve(text))
}
