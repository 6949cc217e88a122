package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"envoy-rls/internal/loadgen"
)

// progress prints a line for each interval, with that interval's counts.
func progress(w io.Writer) func(loadgen.Result) {
	var last loadgen.Result
	return func(r loadgen.Result) {
		rate := float64(r.Decided()-last.Decided()) / (r.Elapsed - last.Elapsed).Seconds()
		_, _ = fmt.Fprintf(w, "%4.0fs %9s calls/s  admitted %s  refused %s  failure mode %s  errors %s\n",
			r.Elapsed.Seconds(), humanize.Comma(int64(rate)),
			humanize.Comma(r.Admitted-last.Admitted), humanize.Comma(r.Refused-last.Refused),
			humanize.Comma(r.FailureMode()-last.FailureMode()), humanize.Comma(r.Failed()-last.Failed()))
		last = r
	}
}

func writeTable(w io.Writer, cfg loadgen.Config, r loadgen.Result) error {
	var table strings.Builder
	row := func(name, text string) { fmt.Fprintf(&table, "%-14s%s\n", name, text) }

	row("calls", fmt.Sprintf("%s in %.2f s", humanize.Comma(r.Calls()), r.Elapsed.Seconds()))
	row("throughput", humanize.Comma(int64(r.Throughput()))+" calls/s")
	row("latency", percentileText(r.Latency))
	if cfg.Rate > 0 {
		row("send lag", percentileText(r.Lag))
	}
	row("admitted", humanize.Comma(r.Admitted))
	row("refused", humanize.Comma(r.Refused))
	row("failure mode", fmt.Sprintf("%s admitted, %s refused", humanize.Comma(r.FailureAdmitted), humanize.Comma(r.FailureRefused)))
	row("errors", humanize.Comma(r.Failed()))
	for _, kind := range slices.Sorted(maps.Keys(r.Errors)) {
		row("", fmt.Sprintf("%s %s: %.200q", humanize.Comma(r.Errors[kind].Count), kind, r.Errors[kind].Example))
	}
	row("limit", limitText(r))
	_, err := io.WriteString(w, table.String())
	return err
}

func percentileText(p loadgen.Percentiles) string {
	m := inMilliseconds(p)
	return fmt.Sprintf("p50 %.2f  p90 %.2f  p99 %.2f  p99.9 %.2f  max %.2f ms", m.P50, m.P90, m.P99, m.P999, m.Max)
}

func limitText(r loadgen.Result) string {
	switch {
	case r.Decided() == 0:
		return "unknown"
	case r.Limit == nil:
		return "none in the first answer: do the domain and descriptors match a rule?"
	}
	admitted := r.Admitted + r.FailureAdmitted
	text := fmt.Sprintf("%s per %s: admitted %s of a budget of %s", humanize.Comma(int64(r.Limit.Amount)),
		r.Limit.Period, humanize.Comma(admitted), humanize.Commaf(r.Limit.Budget))
	if float64(admitted) > r.Limit.Budget {
		text += " (a full bucket or a window's edge can add one period's worth)"
	}
	return text
}

type report struct {
	Calls           int64                         `json:"calls"`
	Seconds         float64                       `json:"seconds"`
	CallsPerSecond  float64                       `json:"calls_per_second"`
	Latency         milliseconds                  `json:"latency_ms"`
	Lag             *milliseconds                 `json:"send_lag_ms,omitempty"`
	Admitted        int64                         `json:"admitted"`
	Refused         int64                         `json:"refused"`
	FailureAdmitted int64                         `json:"failure_mode_admitted"`
	FailureRefused  int64                         `json:"failure_mode_refused"`
	Errors          int64                         `json:"errors"`
	ErrorsByKind    map[string]loadgen.ErrorCount `json:"errors_by_kind"`
	Limit           *limitReport                  `json:"limit"`
}

type limitReport struct {
	Amount        uint32  `json:"amount"`
	PeriodSeconds float64 `json:"period_seconds"`
	Budget        float64 `json:"budget"`
}

type milliseconds struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99_9"`
	Max  float64 `json:"max"`
}

func inMilliseconds(p loadgen.Percentiles) milliseconds {
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	return milliseconds{ms(p.P50), ms(p.P90), ms(p.P99), ms(p.P999), ms(p.Max)}
}

func writeJSON(w io.Writer, cfg loadgen.Config, r loadgen.Result) error {
	out := report{
		Calls: r.Calls(), Seconds: r.Elapsed.Seconds(), CallsPerSecond: r.Throughput(), Latency: inMilliseconds(r.Latency),
		Admitted: r.Admitted, Refused: r.Refused, FailureAdmitted: r.FailureAdmitted, FailureRefused: r.FailureRefused,
		Errors: r.Failed(), ErrorsByKind: r.Errors,
	}
	if cfg.Rate > 0 {
		out.Lag = new(inMilliseconds(r.Lag))
	}
	if r.Limit != nil {
		out.Limit = &limitReport{r.Limit.Amount, r.Limit.Period.Seconds(), r.Limit.Budget}
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(out)
}
