// Package refstats counts under the StatsD-style names of envoyproxy/ratelimit, so that dashboards made for it keep
// working. Unlike there, the names that clients' values make are capped in number and length.
//
// It knows nothing of where the statistics go: each exporter has a [Reader].
package refstats

import (
	"sync/atomic"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/telemetry/series"
)

// How many names get counters of their own.
const (
	MaxRuleNames      = 10_000 // made from the rules alone
	MaxClientNames    = 5_000  // that hold a client's value
	MaxUnknownDomains = 100
)

// maxMilliseconds is the longest response time that is told apart from longer ones.
const maxMilliseconds = 10_000

// Stats is the table of statistics. It is safe for concurrent use.
type Stats struct {
	namer
	nearRatio float32

	ruleNames      *series.Table[string, hits]
	clientNames    clientTable
	unknownDomains clientTable // only the total is used

	requests, shadowed, redisErrors, serviceErrors, loads, loadErrors atomic.Uint64

	responseTimes [maxMilliseconds + 1]atomic.Uint64 // calls by whole milliseconds
}

// New returns an empty table. Hits past nearLimitRatio of a limit are near it. With sanitizeDots, a name has "_" for each
// dot in a key or a value.
func New(rules func() *limits.RuleSet, nearLimitRatio float64, sanitizeDots bool) *Stats {
	names := namer{sanitizeDots}
	return &Stats{
		namer:     names,
		nearRatio: float32(nearLimitRatio),
		ruleNames: series.New[string, hits](series.Options[string]{
			Rules: rules, Size: series.CountLimits, Positions: series.LimitsBy(names.ruleName),
			Max: MaxRuleNames, Overflow: series.Overflow + "." + series.Overflow,
		}),
		clientNames:    clientTable{max: MaxClientNames, entries: map[string]*clientEntry{}},
		unknownDomains: clientTable{max: MaxUnknownDomains, entries: map[string]*clientEntry{}},
	}
}

// Observe counts a decided call. It keeps no reference to the call or the verdict.
func (s *Stats) Observe(call *limits.Call, v *engine.Verdict, took time.Duration) {
	n := v.Requests()
	s.requests.Add(n)
	if !v.Bucket {
		s.responseTimes[min(max((took+v.Hold).Milliseconds(), 0), maxMilliseconds)].Add(1)
	}
	if v.Domain == nil {
		s.unknownDomain(call.Domain).total.Add(n * uint64(len(call.Descriptors)))
		return
	}
	failed := false
	for i := range v.Outcomes {
		c := &v.Outcomes[i]
		failed = failed || c.Failure != ""
		switch d := &call.Descriptors[c.Descriptor]; {
		case c.Effect == engine.RefundTaken:
			add(&s.hitsOf(v, c.Limit, d.Entries).refunded, c.Cost)
		case c.Effect.OfRequest():
			s.hitsOf(v, c.Limit, d.Entries).observe(c, float64(n), s.nearRatio)
		}
	}
	if v.Shadowed {
		s.shadowed.Add(n)
	}
	if failed {
		s.redisErrors.Add(n)
	}
}

func (s *Stats) hitsOf(v *engine.Verdict, l *limits.Limit, entries []limits.Entry) *hits {
	if !showsValues(l) {
		return s.ruleNames.At(v.Rules, l.Index, func() string { return s.ruleName(v.Domain.Name, l) })
	}
	var buffer [maxNameBytes]byte
	if name := s.appendName(buffer[:0], v.Domain.Name, l, masked(v.Domain, entries)); len(name) <= maxNameBytes {
		if h := s.clientNames.get(name); h != nil {
			return h
		}
	}
	return s.clientNames.overflow(append(append(buffer[:0], v.Domain.Name...), "."+series.Overflow...))
}

func (s *Stats) unknownDomain(name string) *hits {
	var buffer [maxValueBytes]byte
	if h := s.unknownDomains.get(appendCut(buffer[:0], name)); h != nil {
		return h
	}
	return s.unknownDomains.overflow(append(buffer[:0], series.Overflow...))
}

// Rejected counts a call that was not decided.
func (s *Stats) Rejected() {
	s.requests.Add(1)
	s.serviceErrors.Add(1)
}

// Reloaded counts an attempt to load the rules.
func (s *Stats) Reloaded(err error) {
	if err != nil {
		s.loadErrors.Add(1)
	} else {
		s.loads.Add(1)
	}
}

// ForgetIdle drops the names made from clients' values that have had no hit since it was last called, which makes room
// for others.
func (s *Stats) ForgetIdle() {
	s.clientNames.forgetIdle()
	s.unknownDomains.forgetIdle()
}
