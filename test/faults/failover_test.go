package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv/redistest"
)

// slowest runs each round as a subtest, so that its servers are gone before the next.
func slowest(t *testing.T, s scale, round func(*testing.T) time.Duration) string {
	var longest time.Duration
	for range s.rounds {
		t.Run("round", func(t *testing.T) { longest = max(longest, round(t)) })
	}
	return milliseconds(longest)
}

func awaitCopy(replica *redistest.Server, key string) {
	replica.Await("replication", func() bool { return len(replica.Keys(key)) == 1 })
}

func sentinelPrimaryKilled(t *testing.T, s scale) string {
	took := slowest(t, s, func(t *testing.T) time.Duration {
		sentinels := redistest.StartSentinels(t, 3)
		r := start(t, sentinels.URL, s.redisTimeout)
		meter, key := r.meterOn(sentinels.Primary)
		awaitCopy(sentinels.Replica, key)

		sentinels.KillPrimary()
		sentinels.Replica.AwaitPromotion()
		return timeOf(func() { assert.Equal(t, 1, r.used(meter)) })
	})
	return fmt.Sprintf("Counting again %s after the promotion, from the replicated counts", took)
}

func clusterPrimaryKilled(t *testing.T, s scale) string {
	calls := 0
	took := slowest(t, s, func(t *testing.T) time.Duration {
		cluster := redistest.StartCluster(t, 3)
		doomed := cluster.Primaries[0]
		successor := cluster.AddReplica(doomed)
		r := start(t, cluster.URL, s.redisTimeout)
		other, _ := r.meterOn(cluster.Primaries[1])
		meter, key := r.meterOn(doomed)
		awaitCopy(successor, key)
		elsewhere := startTraffic(t, func() outcome { return r.call(other) })

		cluster.Kill(doomed)
		successor.AwaitPromotion()
		took := timeOf(func() { assert.Equal(t, 1, r.used(meter)) })

		seen := elsewhere.stop()
		assert.Equal(t, tally{admitted: r.used(other) - 1}, seen)
		calls += seen[admitted]
		return took
	})
	return fmt.Sprintf("Counting again %s after the promotion; all %d calls on another shard counted meanwhile", took, calls)
}

// demoted has the primary's name lead elsewhere first, as Sentinel and the DNS of managed services do.
func demoted(t *testing.T, _ scale) string {
	calls := 0
	handOver := func(url string, old, successor *redistest.Server, repoint func()) *replica {
		r := start(t, url, patient)
		load := startTraffic(t, func() outcome { return r.call("meter=a") })
		load.flow()
		successor.Do("replicaof", "no", "one")
		repoint()
		old.Follow(successor)
		load.flow()
		seen := load.stop()
		assert.Equal(t, tally{admitted: load.count()}, seen)
		calls += seen[admitted]
		r.meterOn(successor)
		return r
	}

	sentinels := redistest.StartSentinels(t, 1)
	handOver(sentinels.URL, sentinels.Primary, sentinels.Replica, func() { sentinels.Repoint(sentinels.Replica) })

	old, successor := redistest.Start(t), redistest.Start(t)
	successor.Follow(old)
	name := redistest.StartRelay(t, old.Addr)
	r := handOver(name.Addr, old, successor, func() { name.Retarget(successor.Addr) })
	assert.Positive(t, r.metric(`envoy_rls_redis_errors_total{kind="read_only"}`))
	return fmt.Sprintf("All %d calls decided by Redis, under Sentinel and behind one address", calls)
}

func resharded(t *testing.T, _ scale) string {
	cluster := redistest.StartCluster(t, 2)
	from, to := cluster.Primaries[0], cluster.Primaries[1]
	successor := cluster.AddReplica(from)
	r := start(t, cluster.URL, patient)
	still, _ := r.meterOn(to)
	moving, key := r.meterOn(from)
	load := startTraffic(t, func() outcome { return r.call(moving, still) })
	flush := func() {
		from.Do("script", "flush")
		to.Do("script", "flush")
		load.flow()
	}

	flush()
	cluster.MoveSlot(cluster.Slot(key), from, to, flush)
	load.flow()
	cluster.MoveSlot(cluster.Slot(key), to, from, load.flow)
	load.flow()
	cluster.HandOver(successor)
	load.flow()

	seen := load.stop()
	assert.Equal(t, tally{admitted: load.count()}, seen)
	counted := r.used(moving) - 1
	assert.Equal(t, seen[admitted], counted)
	assert.Equal(t, seen[admitted], r.used(still)-1)
	return fmt.Sprintf("%d calls, %d admitted, %d counted", load.count(), seen[admitted], counted)
}

func replyLost(t *testing.T, _ scale) string {
	rise := func(url string, server *redistest.Server, relay *redistest.Relay) int {
		r := start(t, url, patient)
		meter, key := r.meterOn(server)
		relay.LoseReply(key)
		assert.Equal(t, failureRefused, r.charge(7, meter))
		require.True(t, relay.Lost())
		return r.used(meter) - 1
	}

	server := redistest.Start(t)
	relay := redistest.StartRelay(t, server.Addr)
	single := rise(relay.Addr, server, relay)

	cluster := redistest.StartCluster(t, 2)
	relay = redistest.StartRelay(t, cluster.Primaries[0].Addr)
	cluster.Announce(cluster.Primaries[0], relay.Port)
	clustered := rise(cluster.URL, cluster.Primaries[0], relay)

	assert.Equal(t, []int{7, 7}, []int{single, clustered})
	return fmt.Sprintf("Usage rises by %d on one server, and by %d on Cluster", single, clustered)
}
