package rlqs

import "time"

// The bounds on one replica, which docs/quota-service.md states.
const (
	MaxStreams          = 2000
	MaxBucketsPerStream = 5000
	MaxCounters         = 10_000   // that buckets draw on; it bounds the note that the other replicas read
	MaxBucketMemory     = 64 << 20 // of all streams
	MaxBucketBytes      = 64 << 10 // of one bucket's part of a report
	MaxBucketEntries    = 30       // as in Envoy
	// MaxMessageBytes is how much of a report may bring new buckets. Envoy puts all its buckets in one message, so the
	// rest is still read, a bucket at a time.
	MaxMessageBytes = 4 << 20
)

// The reasons for which a stream or a bucket gets less than the usual service. See [Options].Degraded.
const (
	tooManyStreams  = "streams"
	tooManyBuckets  = "buckets"
	tooManyCounters = "counters"
	tooMuchMemory   = "memory"
	messageTooLarge = "message_size"
	bucketTooLarge  = "bucket_size"
	invalidText     = "invalid_utf8"
	malformed       = "malformed"
	concurrency     = "concurrency"
)

// Reasons lists what [Options].Degraded may hear.
var Reasons = []string{
	tooManyStreams, tooManyBuckets, tooManyCounters, tooMuchMemory, messageTooLarge, bucketTooLarge, invalidText, malformed,
	concurrency,
}

const (
	// timeToLive lets an assignment outlast a restart of every replica. It is longer for a client that reports seldom.
	timeToLive = time.Minute
	// idleAfter is how long a bucket may have no request before Envoy is told to abandon it.
	idleAfter = time.Minute
	// longestInterval is the most that is believed of the time between a client's reports.
	longestInterval = 10 * time.Minute
)

// silence is how long a bucket keeps its share without a report, as when its Envoy is frozen or cut off.
func silence(interval time.Duration) time.Duration { return 2*interval + 2*time.Second }
