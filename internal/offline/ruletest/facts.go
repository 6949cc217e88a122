package ruletest

import (
	"slices"
	"strconv"
	"time"

	"envoy-rls/internal/engine"
)

// none is what a test writes, and a failure shows, for a fact that an answer does not have.
const none = "none"

// outcome is what came of a step.
type outcome struct {
	counts map[engine.Code]int
	last   *engine.Verdict
	lastAt time.Time
}

// A fact is something that a step can expect. The counts of answers are of all its calls, and the rest of its last.
type fact struct {
	name string
	kind factKind
	of   func(outcome) string
}

type factKind int

const (
	countFact factKind = iota
	amountFact
	durationFact
	reasonFact
	textFact
	boolFact
)

const matchedFact = "matched"

var facts = []fact{
	{"allowed", countFact, count(engine.Allowed)},
	{"refused", countFact, count(engine.Refused)},
	{"unavailable", countFact, count(engine.Unavailable)},
	{"retry_after", durationFact, func(o outcome) string { return duration(o.last.RetryAfter) }},
	{"hold", durationFact, func(o outcome) string { return duration(o.last.Hold) }},
	{"remaining", amountFact, remaining},
	{"reservations", countFact, shown(func(o *engine.Outcome) uint32 { return o.Open })},
	{"expired_leases", countFact, shown(func(o *engine.Outcome) uint32 { return o.Expired })},
	{"reason", reasonFact, reason},
	{"limit", textFact, limitName},
	{matchedFact, boolFact, func(o outcome) string { return strconv.FormatBool(matched(o.last)) }},
}

func (o outcome) fact(name string) string {
	return facts[slices.IndexFunc(facts, func(f fact) bool { return f.name == name })].of(o)
}

func count(code engine.Code) func(outcome) string {
	return func(o outcome) string { return strconv.Itoa(o.counts[code]) }
}

// shown gives a number of the counter that remaining is about.
func shown(number func(*engine.Outcome) uint32) func(outcome) string {
	return func(o outcome) string {
		if s := o.last.Tightest(); s != nil {
			return strconv.FormatUint(uint64(number(s.Shown)), 10)
		}
		return "0"
	}
}

func duration(d time.Duration) string {
	if d == 0 {
		return none
	}
	return d.String()
}

func reason(o outcome) string {
	if o.last.Reason == "" {
		return none
	}
	return string(o.last.Reason)
}

func remaining(o outcome) string {
	if s := o.last.Tightest(); s != nil {
		return strconv.FormatUint(s.Shown.Remaining(), 10)
	}
	return none
}

func limitName(o outcome) string {
	if o.last.Cause != nil {
		return o.last.Cause.Limit.Label()
	}
	if s := o.last.Tightest(); s != nil {
		return s.Shown.Limit.Label()
	}
	return none
}

func matched(v *engine.Verdict) bool {
	return slices.ContainsFunc(v.Statuses, func(s engine.Status) bool { return s.Rule != nil })
}
