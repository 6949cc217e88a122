package loadgen

import "time"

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
