// Package redisbackend is the [store.Store] that keeps counters in Redis.
//
// A request becomes a job in the queue of the shard that owns its counters. Each queue has senders, which take whatever
// has queued up and send it as one batch. Package script holds the Lua and its encoding, and package redisconn the
// connections, the topologies and which shards are up.
//
// The package knows nothing of rules, failure modes, gRPC or Prometheus.
//
// # Keys
//
// Package script has the format of counters. Other keys start with the prefix and rls:, and all expire:
//
//   - overrides: Overrides in force
//   - reports: Each replica's recent report, which is also its heartbeat, with its most refused keys. Clients' values
//     are in it, with secrets masked, unless --hide-values is set
//   - top: Each replica's most refused keys of the last hour, likewise
//   - watched: The limits that each replica's status page shows, while some report has no room for all
//   - history, history:turn: The history, as a ring of 1,000 places in a hash, and the place last written
//   - history:…: Which replicas have made a reload, so that one of them records it
//   - quotas, quotas:total: What each replica's Envoys want of the counters that the quota service divides, and the sum
//     of that. They have no client's value
//   - quota:…: What each replica's Envoys hold of one small limit
//   - adopting: When envoyproxy/ratelimit was last seen to count
//   - adopted:…: That a counter has had its usage carried over
//   - mark:…: The time at which one replica last wrote to a shard, to notice a loss
//   - probe:…: A counter that lasts a millisecond. Written to see that a shard is up
//   - witness:…: Nothing. Written on connecting to a plain address, to tell one primary from a sharding proxy, and to a
//     Cluster node, to see what a script may reach
//
// A table is the hash rls:table:NAME, which does not expire, and rls:tables lists their names. The hash has numbered
// pieces of about 128 KiB at most, each a run of table.Records that set or remove a row, and a summary with a version
// and a digest of the rows. A writer holds the table, adds pieces, and then commits them in one step. A replica reads
// only the pieces that it lacks, and checks the result against the digest. Once the pieces weigh twice what the rows
// do, the next writer writes the table whole. tables.lua names the fields.
//
// # Batches
//
// A batch has up to 512 limits or 64 sliding logs, and a queue 16,384 limits. The service does not send Redis work
// whose answer would come too late. Such a call is late at once. A replica judges that from its recent round trips, and
// from its queue: the calls ahead must not have waited for more than half of this call's spare time. Nor does a call
// wait for earlier batches to return: two may be in flight to a nearby Redis, and up to 32 to a distant one.
//
// On Cluster a batch is one script for each node. That means that a script reaches keys in several slots. Redis and
// Valkey allow that, but do not promise to. So the service tries it on each node first, and logs the outcome. It falls
// back to one script for each counter if the node refuses, under --redis-cross-slot=false, and for a key that is
// moving to another node. A redirect is followed apart from the rest of its batch, so a dead node does not hold up a
// healthy one.
//
// A proxy answers each connection in order, and does not say which server has which key. So one key on a hung server
// stalls its whole batch. After such a stall the service sends each key alone, and lets it join batches again once it
// has been answered. The hung server's keys are then late, and the others are counted as usual. The proxy is down only
// if no server answers.
//
// Each key that hangs takes up one of 36 connections for --redis-timeout. So if more than about 140 new keys hang each
// second, new keys on healthy servers are late too.
package redisbackend
