// Package redisbackend is the [limits.Backend] that keeps counters in Redis: one primary, Sentinel, Cluster or a
// sharding proxy.
//
// A call becomes a job in the queue of the shard that owns its counters. Each shard has two senders, which take whatever
// has queued up and send it in one round trip. A supervisor finds out which shards there are, and probes those that
// are down. Package script holds the Lua and its encoding.
//
// The package knows nothing of rules, failure modes, gRPC or Prometheus.
package redisbackend
