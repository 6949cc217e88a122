package reports

import (
	"slices"
	"sync/atomic"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/telemetry/series"
)

// MaxLimits is how many limits a replica counts. Of more than that, it takes the first to be used.
const MaxLimits = 5000

// counters are the counts since the last sample.
type counters [outcomes]atomic.Uint64

func (c *counters) take() (counts Counts) {
	for i := range c {
		if c[i].Load() > 0 {
			counts[i] = c[i].Swap(0)
		}
	}
	return counts
}

// modeCounters are a domain's counters for each of [limits.FailureModes].
type modeCounters [4]counters

// recorder turns this replica's verdicts into traffic.
type recorder struct {
	exempt, unmatched counters
	calls, failures   counters
	byLimit           *series.Table[LimitKey, counters]
	byDomain          *series.Table[string, modeCounters]
	rejections        rejections
	notices           notices
	reported          spread

	called  atomic.Bool             // since the start
	lostAt  time.Time               // when a limit that is not counted was last used
	traffic atomic.Pointer[Traffic] // never changed once stored
}

func newRecorder(rules func() *limits.RuleSet) *recorder {
	r := &recorder{
		byLimit: series.New[LimitKey, counters](series.Options[LimitKey]{
			Rules: rules, Size: series.CountLimits, Positions: series.LimitsBy(KeyOf), Max: MaxLimits,
		}),
		byDomain: series.New[string, modeCounters](series.DomainsBy(rules, func(name string) string { return name })),
	}
	r.traffic.Store(&Traffic{AllLimits: true})
	return r
}

func (r *recorder) observe(v *engine.Verdict) {
	outcome := Allowed
	switch {
	case v.Report:
		return
	case v.Reason == engine.BackendFailure:
		outcome = Failed
		r.observeFailure(v)
	case v.Code == engine.Refused:
		outcome = Refused
	case v.Reason == engine.ShadowRefusal:
		outcome = Shadow
	}
	r.count(&r.calls[outcome], v)
	if slices.ContainsFunc(v.Statuses, func(s engine.Status) bool { return s.Match == engine.Exempt && s.Rule.Listed }) {
		r.count(&r.exempt[Allowed], v)
	}

	if len(v.Outcomes) == 0 {
		r.observeUnlimited(v)
		return
	}
	for i := range v.Outcomes {
		o := &v.Outcomes[i]
		outcome := slices.Index(effects, o.Effect)
		if outcome < 0 && passedUnchecked(v, i) {
			outcome = Failed
		}
		if outcome >= 0 && o.Limit.Index >= 0 {
			counts := r.byLimit.At(v.Rules, o.Limit.Index, func() LimitKey { return KeyOf(v.Domain.Name, o.Limit) })
			r.count(&counts[outcome], v)
		}
	}
}

// observeUnlimited is for a call to which no limit applied.
func (r *recorder) observeUnlimited(v *engine.Verdict) {
	matched := slices.ContainsFunc(v.Statuses, func(s engine.Status) bool { return s.Match != engine.Unmatched })
	if len(v.Statuses) > 0 && !matched {
		r.count(&r.unmatched[Allowed], v)
	}
}

// passedUnchecked reports whether an outcome's limit failed open in a call that passed. A look beside a reserve, and a
// descriptor's own part of a shared counter, stand for a request that another outcome counts.
func passedUnchecked(v *engine.Verdict, i int) bool {
	o := &v.Outcomes[i]
	if v.Code != engine.Allowed || o.Failure != limits.FailOpen || o.Effect != engine.NoEffect {
		return false
	}
	if i > 0 && o.Limit.Private() && v.Outcomes[i-1].Limit.SparesOthers() {
		return false
	}
	reserves := func(other engine.Outcome) bool { return other.Reserves && other.Counter == o.Counter }
	return o.Cost > 0 || o.Reserves || !slices.ContainsFunc(v.Outcomes, reserves)
}

func (r *recorder) count(count *atomic.Uint64, v *engine.Verdict) {
	if v.Span > 0 {
		r.reported.add(count, v.Requests(), time.Now(), v.Span)
		return
	}
	count.Add(v.Requests())
}

var effects = []engine.Effect{Allowed: engine.Admitted, Refused: engine.Denied, Shadow: engine.WouldDeny}

func (r *recorder) observeFailure(v *engine.Verdict) {
	outcome := [...]int{engine.Allowed: Allowed, engine.Refused: Refused, engine.Unavailable: Failed}[v.Code]
	r.count(&r.failures[outcome], v)
	if mode := slices.Index(limits.FailureModes, v.FailureMode()); mode >= 0 {
		modes := r.byDomain.At(v.Rules, series.DomainAt(v.Rules, v.Domain), func() string { return v.Domain.Name })
		r.count(&modes[mode][outcome], v)
	}
}

// sample books what has happened since the last sample to the step that holds the instant at.
func (r *recorder) sample(at time.Time) {
	r.reported.release(at)
	t := newTraffic(stepAt(at))
	t.add(r.traffic.Load())
	t.Calls[Steps-1].add(r.calls.take())
	t.Exempt[Steps-1].add(r.exempt.take())
	t.Unmatched[Steps-1].add(r.unmatched.take())
	t.Failures[Steps-1].add(r.failures.take())
	for reason, n := range r.rejections.take() {
		t.Rejected.book(reason, Counts{Failed: n})
	}
	if t.Calls[Steps-1].Total() > 0 || len(t.Rejected) > 0 {
		r.called.Store(true)
	}

	_, byLimit := r.byLimit.Entries()
	for _, e := range byLimit {
		if counts := e.Value.take(); e.Key != (LimitKey{}) {
			t.Limits.book(e.Key, counts)
		} else if counts.Total() > 0 {
			r.lostAt = at
		}
	}
	t.AllLimits = at.Sub(r.lostAt) > Steps*Step

	_, byDomain := r.byDomain.Entries()
	for _, e := range byDomain {
		for i, mode := range limits.FailureModes {
			t.Modes.book(ModeKey{e.Key, mode}, e.Value[i].take())
		}
	}
	r.traffic.Store(t)
}
