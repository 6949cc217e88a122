package reports

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/telemetry/top"
)

// A [Series] has Steps counts, of one Step each. That is one more than the Window that is shown, since a view ends up to
// a step before the reports that it is made of, which have by then dropped their oldest.
const (
	Window = top.Window
	Step   = 4 * time.Second
	Steps  = 76
)

// The outcomes that are counted. They index [Counts].
const (
	Allowed = iota
	Refused
	Shadow // would have been refused
	Failed // answered by a failure mode; of a limit, passed unchecked
	outcomes
)

// Counts has a number for each outcome.
type Counts [outcomes]uint64

// Total is the sum of all outcomes.
func (c Counts) Total() uint64 { return c[Allowed] + c[Refused] + c[Shadow] + c[Failed] }

func (c *Counts) add(other Counts) {
	for i := range c {
		c[i] += other[i]
	}
}

// Series is counts over time, oldest first.
type Series [Steps]Counts

// Last sums the counts of the series' last stretch of time.
func (s *Series) Last(d time.Duration) (sum Counts) {
	for _, c := range s[Steps-d/Step:] {
		sum.add(c)
	}
	return sum
}

// Without returns for how long, at the series' end, there has been none of an outcome.
func (s *Series) Without(outcome int) (d time.Duration) {
	for i := Steps - 1; i >= 0 && s[i][outcome] == 0; i-- {
		d += Step
	}
	return d
}

// add adds other, which ends behind steps earlier than s, or later if that is negative.
func (s *Series) add(other *Series, behind int64) {
	for i := range other {
		if at := int64(i) - behind; at >= 0 && at < Steps {
			s[at].add(other[i])
		}
	}
}

// CompareActivity orders series by refusals, then by shadow refusals, then by what was allowed, most first.
func CompareActivity(a, b Counts) int {
	return cmp.Or(cmp.Compare(b[Refused], a[Refused]), cmp.Compare(b[Shadow], a[Shadow]), cmp.Compare(b.Total(), a.Total()))
}

// LimitKey names a limit alike on every replica and across reloads.
type LimitKey struct{ Domain, Rule, Name string }

// Label is the [limits.Limit.Label] of the key's limit.
func (k LimitKey) Label() string { return cmp.Or(k.Name, k.Rule) }

// KeyOf returns the key of a rule's limit.
func KeyOf(domain string, l *limits.Limit) LimitKey { return LimitKey{domain, l.Rule.Path, l.Name} }

// ModeKey names a failure mode as it answers for one domain.
type ModeKey struct {
	Domain string
	Mode   limits.FailureMode
}

// Traffic is what was decided in the last five minutes.
type Traffic struct {
	End   int64 // the number of the series' last step, counted from the epoch
	Calls Series

	Exempt    Series // the calls that an item of a list exempted, all as Allowed
	Unmatched Series // likewise those of which no descriptor matched a rule

	Limits    SeriesBy[LimitKey]
	AllLimits bool // of one replica: a limit that is not in Limits was not used there

	// Failures says what became of the calls that are Failed in Calls: they were Allowed or Refused, or else Failed, which
	// leaves the decision to Envoy. Modes has the same for the busiest domains.
	Failures Series
	Modes    SeriesBy[ModeKey]

	// Rejected has the calls that got no verdict, by reason, all as Failed. They are not in Calls.
	Rejected SeriesBy[string]
}

func stepAt(t time.Time) int64 { return t.UnixNano() / int64(Step) }

func newTraffic(end int64) *Traffic {
	return &Traffic{End: end, Limits: SeriesBy[LimitKey]{}, Modes: SeriesBy[ModeKey]{}, Rejected: SeriesBy[string]{}}
}

// Until is when the last step ends.
func (t *Traffic) Until() time.Time { return time.Unix(0, (t.End+1)*int64(Step)).UTC() }

// add adds as much of other as falls within t's steps.
func (t *Traffic) add(other *Traffic) {
	behind := t.End - other.End
	t.Calls.add(&other.Calls, behind)
	t.Exempt.add(&other.Exempt, behind)
	t.Unmatched.add(&other.Unmatched, behind)
	t.Failures.add(&other.Failures, behind)
	t.Limits.add(other.Limits, behind)
	t.Modes.add(other.Modes, behind)
	t.Rejected.add(other.Rejected, behind)
}

// busiest returns t with its n busiest limits and modes, and up to n of the watched limits. The two share their series.
func (t *Traffic) busiest(n int, watched []LimitKey) *Traffic {
	few := *t
	few.Limits, few.Modes, few.AllLimits = t.Limits.busiest(n), t.Modes.busiest(n), t.AllLimits && len(t.Limits) <= n
	if len(t.Limits) <= n {
		return &few
	}
	for _, key := range watched[:min(len(watched), n)] {
		if series := t.Limits[key]; series != nil {
			few.Limits[key] = series
		} else if t.AllLimits {
			few.Limits[key] = new(Series) // In a report that is cut, only this says that a limit was not used.
		}
	}
	return &few
}

// SeriesBy has a series for each key that was used.
type SeriesBy[K comparable] map[K]*Series

func (m SeriesBy[K]) of(key K) *Series {
	if m[key] == nil {
		m[key] = new(Series)
	}
	return m[key]
}

// book adds counts to a key's last step.
func (m SeriesBy[K]) book(key K, counts Counts) {
	if counts.Total() > 0 {
		m.of(key)[Steps-1].add(counts)
	}
}

func (m SeriesBy[K]) add(other SeriesBy[K], behind int64) {
	for key, series := range other {
		if m.of(key).add(series, behind); *m[key] == (Series{}) {
			delete(m, key)
		}
	}
}

func (m SeriesBy[K]) busiest(n int) SeriesBy[K] {
	if len(m) <= n {
		return m
	}
	sums := make(map[K]Counts, len(m))
	for key, series := range m {
		sums[key] = series.Last(Window)
	}
	few := SeriesBy[K]{}
	for _, key := range slices.SortedFunc(maps.Keys(sums), func(a, b K) int { return CompareActivity(sums[a], sums[b]) })[:n] {
		few[key] = m[key]
	}
	return few
}
