package script

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
	"envoy-rls/internal/testenv"
)

var start = time.Date(2040, time.January, 1, 0, 0, 0, 0, time.UTC)

type server struct {
	*redis.Client
	t       *testing.T
	general bool // use that script, even for a plain batch
}

func startServer(t *testing.T) server {
	client := redis.NewClient(&redis.Options{Addr: testenv.StartRedis(t).Addr, ReadTimeout: -1})
	t.Cleanup(func() { _ = client.Close() })
	require.NoError(t, client.ScriptLoad(t.Context(), Plain.Source).Err())
	require.NoError(t, client.ScriptLoad(t.Context(), General.Source).Err())
	return server{Client: client, t: t}
}

// stored is a key as a script left it.
type stored struct {
	value []byte
	life  time.Duration // negative if there is no key, or it has no expiry
}

// run resolves a batch at a time. It then makes the keys last, since they expire by the real clock.
func (s server) run(at time.Time, requests ...*call) (*Batch, []stored) {
	ctx, batch := s.t.Context(), &Batch{Clock: at, Virtual: true, general: s.general}
	for _, c := range requests {
		batch.Add(c.ops, c.others, c.results)
	}
	tx := s.TxPipeline()
	before := tx.Time(ctx)
	reply := tx.Do(ctx, batch.AppendArgs(nil, "")...)
	var values []*redis.SliceCmd
	var expiries []*redis.Cmd
	for _, k := range batch.keys {
		key := string(k.append(nil, ""))
		values, expiries = append(values, tx.MGet(ctx, key)), append(expiries, tx.Do(ctx, "pexpiretime", key))
		tx.Persist(ctx, key)
	}
	_, err := tx.Exec(ctx)
	require.NoError(s.t, err)
	_, err = batch.Resolve(reply.Val().(string))
	require.NoError(s.t, err)

	keys := make([]stored, len(batch.keys))
	for i := range keys {
		value, _ := values[i].Val()[0].(string)
		keys[i] = stored{[]byte(value), time.UnixMilli(expiries[i].Val().(int64)).Sub(before.Val()) - virtualLinger}
	}
	return batch, keys
}

// take is a cost of 1 from a token bucket of 2 a minute.
func take(name string) store.Op {
	return store.Op{Counter: limits.CounterID{}.Derive(name), Action: store.Action{Kind: store.Take, Terms: algo.Terms{
		Algorithm: algo.TokenBucket, Amount: 2, Capacity: 2, Period: 60e6, Cost: 1, Need: 1,
	}}}
}

// call is a request, with room for its results.
type call struct {
	ops     []store.Op
	others  store.Tally
	results []store.Result
}

func callOf(ops ...store.Op) *call { return &call{ops: ops, results: make([]store.Result, len(ops))} }
