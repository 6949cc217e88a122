package admin

import (
	"fmt"
	"slices"
	"time"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/reports"
	"envoy-rls/internal/telemetry/top"
)

// manyRefusals is the share of calls from which refusals are a finding. Some are the service's job.
const manyRefusals = 0.05

// stoppedAfter is how long ago a key that is still being refused may seem to have been: reports and views take a while.
const stoppedAfter = 5 * time.Second

// recentSpans are looked at in turn. The short one shows trouble as it starts, and needs enough calls to mean something.
var recentSpans = []struct {
	length time.Duration
	least  uint64
	words  string
}{{2 * reports.Step, 20, "8 seconds"}, {time.Minute, 1, "minute"}}

// refusals is for those of limits. A failure mode's are part of the outage.
func (e evidence) refusals() *Finding {
	for _, span := range recentSpans {
		calls := e.view.Traffic.Calls.Last(span.length)
		share := float64(calls[reports.Refused]) / float64(max(calls.Total(), 1))
		if share >= manyRefusals && calls[reports.Refused] >= span.least {
			f := &Finding{Severity: Warning, Summary: fmt.Sprintf("%.0f%% of calls were refused in the last %s", 100*share, span.words)}
			e.blame(f, span.length, calls[reports.Refused])
			return f
		}
	}
	return nil
}

// blame tells a noisy client from a counter that many share, and from a limit that is too low for many.
func (e evidence) blame(f *Finding, span time.Duration, refused uint64) {
	const few = 3
	// The calls' series ends up to this long ago, and the keys must reach as far back as its span does.
	const lag = reports.Step + time.Second
	all := top.Merge(e.view.Keys.Refused, span+lag, time.Now())
	byLimits := slices.DeleteFunc(slices.Clone(all), func(row top.Row) bool { return row.Reason == engine.BackendFailure })
	rows := greatestOfEachDescriptor(byLimits)

	// The keys cover more time than span, and later calls, so more calls were refused in their time: at least as many as
	// any one limit refused. Their sum would count a call again for each descriptor that was refused.
	inAsLong := e.view.Traffic.Calls.Last(span + lag + top.Step)[reports.Refused]
	half := max(refused, mostByOneLimit(byLimits), min(total(rows), inAsLong)) / 2
	switch {
	case len(rows) > 0 && stopped(rows[0]) && (rows[0].Count > half || e.calm()):
		e.recall(f, rows, rows[0].Count > half)
	case len(rows) > 0 && rows[0].Count > half:
		e.blameKey(f, &rows[0].Key)
	case total(rows[:min(len(rows), few)]) > half:
		f.Advice = e.worstLimit(span, refused) + "A few keys have most of the refusals: look at them before you raise a limit."
	case len(byLimits) < len(all): // A key's count does not say how much of it is a failure mode's.
		f.Advice = e.worstLimit(span, refused) + "A failure mode has refused some keys too, so none is named here. See the most refused keys."
	default:
		f.Advice = e.worstLimit(span, refused) + "The refusals are spread over many keys, so a limit may be too low."
	}
}

// greatestOfEachDescriptor takes rows with the highest first. A descriptor has a row for each limit that refuses it, and
// those count the same calls. A text that is hidden or cut may stand for many descriptors, so all such rows stay.
func greatestOfEachDescriptor(rows []top.Row) (greatest []top.Row) {
	seen := map[[2]string]bool{}
	for _, row := range rows {
		if name := [2]string{row.Domain, row.Descriptor}; row.Hidden || row.Cut || !seen[name] {
			greatest, seen[name] = append(greatest, row), true
		}
	}
	return greatest
}

func mostByOneLimit(rows []top.Row) (most uint64) {
	sums := map[[2]string]uint64{}
	for _, row := range rows {
		limit := [2]string{row.Domain, row.Limit}
		sums[limit] += row.Count
		most = max(most, sums[limit])
	}
	return most
}

func total(rows []top.Row) (sum uint64) {
	for _, row := range rows {
		sum += row.Count
	}
	return sum
}

func stopped(row top.Row) bool { return time.Since(row.LastSeen) > stoppedAfter }

// calm reports whether the last step had few refusals.
func (e evidence) calm() bool {
	last := e.view.Traffic.Calls.Last(reports.Step)
	return float64(last[reports.Refused]) < manyRefusals*float64(max(last.Total(), 1))
}

// recall is for refusals whose most refused key, the first of rows, has stopped. most says that it had over half of them.
func (e evidence) recall(f *Finding, rows []top.Row, most bool) {
	worst := &rows[0]
	who, limit := e.name(&worst.Key)
	ago := time.Since(worst.LastSeen).Truncate(time.Second)
	current := slices.DeleteFunc(slices.Clone(rows), stopped)
	// Keys that are refused once or twice may be in no list, but show in a step that began after this key had stopped.
	stepIsLater := e.view.Traffic.Until().Add(-reports.Step).After(worst.LastSeen)
	if !e.calm() && (len(current) > 0 || stepIsLater) {
		f.Advice = fmt.Sprintf("The most refused, %s, was last refused %v ago. Others still are", who, ago)
		if len(current) > 0 && 2*current[0].Count > total(current) {
			who, limit = e.name(&current[0].Key)
			f.Advice += fmt.Sprintf(": mostly %s, by %s", who, limit)
			e.offer(f, &current[0].Key)
		}
		f.Advice += "."
		return
	}
	f.Severity, f.Advice = Note, "That has passed."
	switch {
	case !most:
		return
	case worst.Shared:
		f.Advice += fmt.Sprintf(" Most were refused by %s, on a counter that is shared by %s, last %v ago.", limit, who, ago)
	default:
		f.Advice += fmt.Sprintf(" Most were calls of %s, refused by %s, last %v ago.", who, limit, ago)
	}
	e.offer(f, &worst.Key)
}

func (e evidence) blameKey(f *Finding, key *top.Key) {
	who, limit := e.name(key)
	e.offer(f, key)
	if key.Shared {
		f.Advice = fmt.Sprintf("Most were refused by %s, on a counter that is shared by %s. It does not tell who has used it up.", limit, who)
	} else {
		f.Advice = fmt.Sprintf("Most were calls of %s, refused by %s. Look at that key before you raise the limit.", who, limit)
	}
}

// name has words for a key and its limit, with no value that the caller may not see.
func (e evidence) name(key *top.Key) (who, limit string) {
	limit = fmt.Sprintf("the limit %s in %s", desc.Printable(key.Limit), key.Domain)
	switch {
	case e.mayName:
		return key.Descriptor, limit
	case key.Shared:
		return "all who match its rule", limit
	default:
		return "one key", limit
	}
}

// offer gives a finding the key to inspect, if the caller may see it.
func (e evidence) offer(f *Finding, key *top.Key) {
	if e.mayName {
		f.Key = key
	}
}

// worstLimit returns a sentence and a space, if one of the rules' limits has at least half of the refusals.
func (e evidence) worstLimit(span time.Duration, refused uint64) string {
	var worst reports.LimitKey
	var most uint64
	for key, series := range e.view.Traffic.Limits {
		if n := series.Last(span)[reports.Refused]; n > most {
			worst, most = key, n
		}
	}
	// A limit's refusals include those of its failure mode.
	if 2*most < refused || e.view.Traffic.Failures.Last(span)[reports.Refused] > 0 {
		return ""
	}
	return fmt.Sprintf("The limit %s in %s refused the most. ", desc.Printable(worst.Label()), desc.Printable(worst.Domain))
}
