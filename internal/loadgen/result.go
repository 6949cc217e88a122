package loadgen

import (
	"maps"
	"math"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
)

// Kinds of error that the generator itself finds. The others are the names of gRPC codes, such as "Unavailable".
const (
	ErrTimeout    = "Timeout"    // no answer within Config.Timeout
	ErrNotSent    = "NotSent"    // no room on the connection within Config.Timeout
	ErrConnection = "Connection" // lost with its connection, or due while there was none
	ErrReset      = "Reset"      // the server reset the stream
	ErrBadAnswer  = "BadAnswer"  // not a gRPC answer of this API
)

// Result holds the totals of a run. Each call is in exactly one of the four counts or in Errors.
type Result struct {
	Elapsed time.Duration

	Admitted, Refused int64
	// Answers whose dynamic metadata has reason=backend_failure: a failure mode gave them, not the shared counter.
	FailureAdmitted, FailureRefused int64
	Errors                          map[string]ErrorCount // by kind

	Latency Percentiles // of every call, whatever its outcome
	Lag     Percentiles // at a fixed rate, the part of the latency that passed before the call left
	Limit   *Limit      // nil if the server named none
}

// ErrorCount counts the errors of one kind.
type ErrorCount struct {
	Count   int64  `json:"count"`
	Example string `json:"example,omitempty"` // the text of the first, which the server may have written
}

// Percentiles are accurate to three digits.
type Percentiles struct{ P50, P90, P99, P999, Max time.Duration }

// FailureMode counts the answers that a failure mode gave.
func (r Result) FailureMode() int64 { return r.FailureAdmitted + r.FailureRefused }

// Failed counts the errors of all kinds.
func (r Result) Failed() int64 {
	var n int64
	for _, e := range r.Errors {
		n += e.Count
	}
	return n
}

// Decided counts the calls that the server admitted or refused in the ordinary way.
func (r Result) Decided() int64 { return r.Admitted + r.Refused }

// Calls counts every call that has ended.
func (r Result) Calls() int64 { return r.Decided() + r.FailureMode() + r.Failed() }

// Throughput is decided calls a second. Errors and failure-mode answers are cheap to give, so they do not count.
func (r Result) Throughput() float64 { return float64(r.Decided()) / r.Elapsed.Seconds() }

// Limit is the tightest limit in the server's first answer.
type Limit struct {
	Amount uint32
	Period time.Duration
	// Budget is the calls that it pays for: the amount, for each key used and each period begun, over the cost.
	// A bucket that starts full, or a window that ends during the run, rightly admits up to one period's more.
	Budget float64
}

func (r Request) tightestLimit(answer *rlsv3.RateLimitResponse, calls int64, span time.Duration) *Limit {
	var tightest *Limit
	for i, status := range answer.GetStatuses() {
		limit := Limit{Amount: status.GetCurrentLimit().GetRequestsPerUnit(), Period: period(status.GetCurrentLimit())}
		if limit.Period <= 0 || i >= len(r.Descriptors) {
			continue
		}
		keys := int64(1)
		if r.Descriptors[i].varies() {
			keys = max(min(r.Keys, calls), 1)
		}
		periods := math.Ceil(float64(span) / float64(limit.Period))
		limit.Budget = float64(limit.Amount/max(r.Cost, 1)) * float64(keys) * periods
		if tightest == nil || limit.Budget < tightest.Budget {
			tightest = &limit
		}
	}
	return tightest
}

func period(limit *rlsv3.RateLimitResponse_RateLimit) time.Duration {
	const day = 24 * time.Hour
	unit := map[rlsv3.RateLimitResponse_RateLimit_Unit]time.Duration{
		rlsv3.RateLimitResponse_RateLimit_SECOND: time.Second,
		rlsv3.RateLimitResponse_RateLimit_MINUTE: time.Minute,
		rlsv3.RateLimitResponse_RateLimit_HOUR:   time.Hour,
		rlsv3.RateLimitResponse_RateLimit_DAY:    day,
		rlsv3.RateLimitResponse_RateLimit_WEEK:   7 * day,
		rlsv3.RateLimitResponse_RateLimit_MONTH:  30 * day,
		rlsv3.RateLimitResponse_RateLimit_YEAR:   365 * day,
	}[limit.GetUnit()]
	return unit * time.Duration(max(limit.GetUnitMultiplier().GetValue(), 1))
}

// tally gathers the outcomes of all connections.
type tally struct {
	mu           sync.Mutex
	counts       Result
	latency, lag Histogram
	first        *rlsv3.RateLimitResponse
}

func newTally() *tally {
	return &tally{counts: Result{Errors: map[string]ErrorCount{}}, latency: NewHistogram(), lag: NewHistogram()}
}

func (t *tally) record(o outcome, latency, lag time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latency.Record(latency)
	t.lag.Record(lag)
	switch {
	case o.errorKind != "":
		e := t.counts.Errors[o.errorKind]
		if e.Count++; e.Count == 1 {
			e.Example = o.detail
		}
		t.counts.Errors[o.errorKind] = e
		return
	case o.failureMode && o.refused:
		t.counts.FailureRefused++
	case o.failureMode:
		t.counts.FailureAdmitted++
	case o.refused:
		t.counts.Refused++
	default:
		t.counts.Admitted++
	}
	if t.first == nil && !o.failureMode {
		t.first = decode(o.message)
	}
}

// snapshot returns the totals so far, and the first decided answer if there has been one.
func (t *tally) snapshot() (Result, *rlsv3.RateLimitResponse) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.counts
	r.Errors = maps.Clone(r.Errors)
	r.Latency, r.Lag = t.latency.Percentiles(), t.lag.Percentiles()
	return r, t.first
}

// Histogram holds durations from a microsecond to an hour. It is not safe for concurrent use.
type Histogram struct{ micros *hdrhistogram.Histogram }

// NewHistogram returns an empty histogram.
func NewHistogram() Histogram { return Histogram{hdrhistogram.New(1, time.Hour.Microseconds(), 3)} }

// Record adds d.
func (h Histogram) Record(d time.Duration) {
	_ = h.micros.RecordValue(min(max(d, 0), time.Hour).Microseconds()) // fails only outside that range
}

// Percentiles summarises what has been recorded.
func (h Histogram) Percentiles() Percentiles {
	at := func(percent float64) time.Duration {
		return time.Duration(h.micros.ValueAtPercentile(percent)) * time.Microsecond
	}
	return Percentiles{P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: at(100)}
}
