package loadgen

import (
	"maps"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
)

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
