// Package redisconn finds a Redis deployment's primaries, keeps connections to them, and knows which are up: one
// primary, Sentinel, Cluster or a sharding proxy.
//
// It sends whatever commands it is given, at most once, and knows nothing of counters, limits or batches.
//
// # Topologies
//
// At a plain address the package finds out whether the server is one primary, a Cluster node or a proxy, and again if
// it later answers MOVED or READONLY. A command is repeated only if it cannot have run: Redis answered NOSCRIPT, MOVED,
// ASK or READONLY, or the connection broke during the login.
//
// # Down and late
//
// docs/reliability.md draws the line between the two. In detail:
//
//   - Redis is silent while it owes this replica a reply and gives none, on any connection. An idle Redis is not
//     silent.
//   - A probe opens a new connection and charges a counter. One starts 100 ms after the last while a shard is late or
//     down. It waits for half of --redis-down-after, and at least 1 s. So by default a frozen Redis is late after 250
//     ms and down after about 3 s.
//   - A pause of this process, however long, uses up only an eighth of a probe's wait, and so cannot make Redis down.
//   - A Redis that is silent from the start is late too, and down by the same rule. So is a load balancer that accepts
//     connections and closes them.
//   - If --redis-timeout is longer than --redis-down-after, calls stop waiting for a silent Redis after the latter.
//
// A connection that closes with a batch on it makes that batch late, and is replaced at once. An idle one that closes
// costs nothing.
//
// # What vendors restrict
//
// No vendor's service has been run. The tests imitate each restriction on a local Redis:
//
//   - CLIENT is refused: it is not used. Imitated by rename-command.
//   - TIME is refused in scripts, as was reported of ElastiCache Serverless in 2024: the time comes from a plain TIME,
//     or else from the replica's clock, and the log says which. Imitated by an ACL, and a renamed command.
//   - INFO is refused in scripts, as by Redis Enterprise: plain INFO is tried, or else the eviction policy is unknown.
//     Imitated by an ACL, and a relay.
//   - Scripts that declare no key are refused, as by ElastiCache Serverless: each counter gets a script, with its key.
//     Imitated by a relay. Dragonfly refuses undeclared keys, and %d for a fraction; on one primary the scripts use
//     neither.
//   - Idle TLS connections are closed: that is seen before one is used. Imitated by CLIENT KILL.
//   - Nodes are announced by IP address, as by Azure: a certificate for the configured host is accepted. Imitated by a
//     Cluster with a certificate for localhost alone.
//   - A failover keeps the name: READONLY or silence makes a new connection. Imitated by a relay that changes its
//     target.
//   - IAM tokens: imitated by mocks of the credential services.
package redisconn
