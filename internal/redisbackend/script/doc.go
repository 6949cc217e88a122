// Package script is the format of counters in Redis, and the Lua that decides a batch of requests there.
//
// A script does only what must be atomic: it reads, decides and writes. It replies with the time and the states that
// it found, and [Batch.Resolve] runs the same arithmetic on them in Go for balances and waits.
//
// The package opens no connection, and knows nothing of topologies.
//
// # The stored format
//
// This is format 1. Every later release reads it, unchanged or through a migration; TestFormatOne pins it.
//
// A counter's key is --redis-prefix, rl1:, and 22 characters of base64url: the first 128 bits of the SHA-256 of the
// counter's identity, each part preceded by its length. So a key holds no one's token, and no bytes in a value can make
// two identities one.
//
// The value is a string of little-endian doubles. Times are microseconds since the Unix epoch. The first three are:
//
//   - token_bucket: last refill; whole tokens missing; progress to the next token, as time × amount
//   - leaky_bucket: last refill; slots not yet passed; progress to the next slot, likewise
//   - sliding_counter: start of the window; its count; the previous window's count
//   - fixed_window: end of the window; its count; 0
//   - sliding_log: latest time seen; how many of its times may have left the view, as a hint; 0
//   - concurrency: stored only for a cooldown; 0; 0
//
// More numbers follow if there is any of these, in this order:
//
//   - One: The end of a cooldown, or 0
//   - Five, if the first is negative: The refund guard: -1 minus the cost that debt had no room for; when that lapses;
//     how much of the latest forced cost was recorded; -1 and 0, which are not read
//   - The rest: A sliding_log's times, or a sliding_counter's marks, each a time and the window's count until the next;
//     oldest first. Under retain, a fixed_window has the end and the count of the latest earlier window that was used,
//     or zeros. Its notes may follow: how many pairs the retained window's has, and 0; that note; the running window's.
//     A note is the window's start, the amount at its last call (-1 for unlimited), and the group, six bytes in each
//     number
//
// A log of 256 entries or more is added to in place, and keeps times that have left the view until they are a fifth of
// it.
//
// Marks that no longer add up to their window's count are ignored.
//
// The SET that writes a counter also makes it expire, when its budget is whole and its cooldown and any retain are
// over.
//
// Reservations, offences and deliveries are kept beside the counter, so that other calls do not read them. Their keys
// have the counter's whole key as a hash tag, which puts them in its slot. On Cluster that needs a prefix with no
// braces, or with a whole hash tag. The values are doubles too, and expire when they no longer matter. After the
// prefix, the keys are:
//
//   - ra1:{KEY}: The leases: the time of its last change; its generation, which a reset raises; open reservations;
//     leases that ran out; offences; when those are forgotten. While some are open, four more may follow: minus the sum
//     of their estimates, 0, minus the time by which settles have brought a bucket's refill forward, 0. Then pairs of
//     an instant and how many leases end at it
//   - ra1:{KEY}ID: A reservation: the end of its lease; its generation; how many reserves it holds; their sum; the
//     least; their window; two counts of settles that are due from refused reserves; 1 for doubt, or else minus the
//     time of the reserve. store.Reservation explains them. ID is 11 characters of base64url
//   - rd1:{KEY}: The ledger's deliveries: the time of the last reset, and until when that matters. Then five numbers
//     for each replica: its origin; its latest parcel's number; what that has refunded; until when it counts; what it
//     has spent
package script
