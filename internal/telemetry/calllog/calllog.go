// Package calllog writes calls and their outcomes to the debug log, for an operator who needs to see what Envoy sends.
// What it writes is bounded, in lines a second and in the length of a line, whatever clients do. It decides nothing.
package calllog

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
)

const (
	linesPerSecond = 10 // of each kind
	maxDescriptors = 16 // on a line
)

// kind is a sort of call. Each has its own share of the log, so that a flood of one does not hide the others.
type kind int

const (
	allowed kind = iota
	refused
	undecided
	unmatched
	report
	kinds
)

var messages = [kinds]string{"Call allowed", "Call refused", "Call left to Envoy", "Call met no limit", "Call reported usage"}

func kindOf(v *engine.Verdict) kind {
	switch {
	case v.Code == engine.Refused:
		return refused
	case v.Code == engine.Unavailable:
		return undecided
	case len(v.Outcomes) == 0:
		return unmatched
	case v.Report:
		return report
	default:
		return allowed
	}
}

// Log is an [engine.Observer].
type Log struct {
	log     *zap.Logger
	viewer  desc.Viewer
	skipped [kinds]atomic.Int64 // since the last line of that kind
}

// New returns an observer that writes descriptors to log as the viewer shows them.
func New(log *zap.Logger, viewer desc.Viewer) *Log {
	sample := func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, time.Second, linesPerSecond, 0)
	}
	return &Log{log: log.WithOptions(zap.WrapCore(sample)), viewer: viewer}
}

// Observe implements [engine.Observer].
func (l *Log) Observe(call *limits.Call, v *engine.Verdict, took time.Duration) {
	k := kindOf(v)
	line := l.log.Check(zap.DebugLevel, messages[k])
	if line == nil {
		l.skipped[k].Add(1)
		return
	}
	var domain string
	var descriptors []string
	for i := range min(len(call.Descriptors), maxDescriptors) {
		text := l.viewer.Of(call.Domain, &call.Descriptors[i])
		domain, descriptors = text.Domain, append(descriptors, text.Descriptor+terms(call, &call.Descriptors[i])+": "+l.outcomes(&v.Statuses[i]))
	}
	if more := len(call.Descriptors) - len(descriptors); more > 0 {
		descriptors = append(descriptors, fmt.Sprintf("and %d more", more))
	}
	fields := []zap.Field{zap.String("domain", domain), zap.Strings("descriptors", descriptors)}
	add := func(applies bool, field zap.Field) {
		if applies {
			fields = append(fields, field)
		}
	}
	add(v.Domain == nil, zap.Bool("unknown_domain", true))
	add(v.Reason != "", zap.String("reason", string(v.Reason)))
	add(v.RetryAfter > 0, zap.Duration("retry_after", v.RetryAfter))
	add(v.Hold > 0, zap.Duration("hold", v.Hold))
	add(true, zap.Duration("took", took))
	skipped := l.skipped[k].Swap(0)
	add(skipped > 0, zap.Int64("skipped", skipped))
	line.Write(fields...)
}

// terms gives what a descriptor asks for besides its entries, such as " (reserve, cost 500)", or nothing.
func terms(call *limits.Call, d *limits.Descriptor) string {
	var parts []string
	switch {
	case d.Refund:
		parts = append(parts, "refund")
	case d.Phase != 0:
		parts = append(parts, d.Phase.String())
	}
	if cost := call.CostOf(d); d.OwnCost || cost != 1 {
		parts = append(parts, fmt.Sprint("cost ", cost))
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

// outcomes gives what each limit made of a descriptor, such as "per-user (5 per minute) has 4 left", or why there was none.
func (l *Log) outcomes(s *engine.Status) string {
	if len(s.Outcomes) == 0 {
		return s.Match.String()
	}
	texts := make([]string, len(s.Outcomes))
	for i := range s.Outcomes {
		o := &s.Outcomes[i]
		texts[i] = fmt.Sprintf("%.200s (%s) %s", l.label(o.Limit), o.Limit.Rate, outcome(o))
		if o.Failure != "" {
			texts[i] += " under failure mode " + o.Failure.String()
		}
	}
	return strings.Join(texts, "; ")
}

// label names a limit. The path of its rule may hold the very value that is to be hidden.
func (l *Log) label(limit *limits.Limit) string {
	if l.viewer.Hide && limit.Name == "" && limit.Rule != nil {
		return limit.Source.String()
	}
	return limit.Label()
}

func outcome(o *engine.Outcome) string {
	switch {
	case o.Effect == engine.Denied:
		return "refuses"
	case o.Effect == engine.WouldDeny:
		return "would refuse"
	case !o.Counted():
		return "is not counted"
	default:
		return fmt.Sprintf("has %d left", o.Remaining())
	}
}
