// Package stores runs a test on each of the production stores, on a virtual clock: memory, one Redis primary and a Redis
// Cluster.
package stores

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"envoy-rls/internal/membackend"
	"envoy-rls/internal/redisbackend"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/store"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

// New makes a store with no counters.
type New func() store.Store

// Memory is the New of the memory backend.
func Memory() store.Store { return membackend.New(1_000_000, nil) }

// Each runs a test on every kind of store.
func Each(t *testing.T, test func(*testing.T, New)) {
	t.Run("memory", func(t *testing.T) { test(t, Memory) })
	EachRedis(t, test)
}

// EachRedis runs a test on the Redis backend, with one primary and with a Cluster.
func EachRedis(t *testing.T, test func(*testing.T, New)) {
	t.Run("one primary", func(t *testing.T) {
		server := redistest.Start(t)
		test(t, connect(t, server.URL, server))
	})
	t.Run("Cluster", func(t *testing.T) {
		cluster := redistest.StartCluster(t, 3)
		test(t, connect(t, cluster.URL, cluster.Primaries...))
	})
}

// SetFull has a store that is on Redis run out of memory, or have enough again. It holds for all stores of the same [New].
func SetFull(s store.Store, full bool) {
	if n, onRedis := s.(namespace); onRedis {
		for _, server := range n.servers {
			server.Do("config", "set", "maxmemory", map[bool]int{true: 1}[full])
		}
	}
}

func connect(t *testing.T, url string, servers ...*redistest.Server) New {
	target, err := redisconn.ParseURL(url)
	require.NoError(t, err)
	backend, err := redisbackend.New(redisbackend.Options{Options: redisconn.Options{Target: target, Timeout: time.Minute}, VirtualTime: true})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { backend.Run(ctx) })
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	testenv.Eventually(t, "Redis to be up", func() bool { return backend.State().Up })

	made := 0
	return func() store.Store {
		made++
		return namespace{backend, servers, strconv.Itoa(made)}
	}
}

// namespace keeps its counters apart from those of the backend's other users.
type namespace struct {
	backend *redisbackend.Backend
	servers []*redistest.Server
	name    string
}

func (n namespace) Do(r store.Request, results []store.Result) {
	r.Ops = append([]store.Op(nil), r.Ops...)
	for i := range r.Ops {
		r.Ops[i].Counter = r.Ops[i].Counter.Derive(n.name)
	}
	n.backend.Do(r, results)
}
