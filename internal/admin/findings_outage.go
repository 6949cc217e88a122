package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/fleet/reports"
	"envoy-rls/internal/limits"
)

// outage is for a Redis that does not count, now or within the last minute.
func (e evidence) outage() *Finding {
	f := &Finding{Severity: Critical, Advice: "Failure modes answer in its place.", Detail: e.redis.Error}
	effects := modeEffects
	failed := e.view.Traffic.Calls.Last(time.Minute)[reports.Failed]
	switch {
	case e.redis.State == RedisDown:
		f.Summary = "Redis is down"
	case e.redis.State == RedisDegraded:
		f.Summary, f.Advice = "Part of Redis is down", "Failure modes answer for the counters that are on it."
	case e.redis.Full:
		f.Summary = "Redis is out of memory"
		f.Advice = "It refuses to start new counters, so for those each replica enforces its share, and closed domains refuse. Raise its maxmemory."
		if e.shadowMode {
			f.Advice = "It refuses to start new counters. Raise its maxmemory."
		}
	case failed > 0:
		f.Severity, f.Summary = Warning, "Failure modes answered "+plural(failed, "call")+" in the last minute"
		f.Advice = "Redis was down, slow or out of memory for at least one replica."
		if quiet := e.view.Traffic.Calls.Without(reports.Failed); quiet > 0 {
			f.Advice += fmt.Sprintf(" They have answered none for %v.", quiet)
		}
		effects = pastModeEffects
	default:
		return nil
	}
	f.Lines = e.failureModes(effects)
	if !e.redis.Since.IsZero() {
		f.Summary += " (for " + time.Since(e.redis.Since).Round(time.Second).String() + ")"
	}
	if e.view.Err != nil && f.Severity == Critical {
		f.Advice += " This page shows one replica until Redis is back."
	}
	return f
}

// backlog is for usage that replicas have counted by themselves: what is waiting, and what was dropped in the last hour.
func (e evidence) backlog() *Finding {
	var counters, settles uint64
	var dropped []string
	for _, m := range e.view.Members {
		counters += uint64(m.Backlog.Counters)
		settles += uint64(m.Backlog.Settles)
		if time.Since(m.Backlog.Dropped) < time.Hour {
			dropped = append(dropped, m.Name)
		}
	}
	waiting := fmt.Sprintf("The usage of %s, and %s, are waiting for Redis", plural(counters, "counter"), plural(settles, "settle"))
	switch {
	case dropped != nil:
		return &Finding{
			Severity: Warning, Summary: "Usage that Redis had not heard of was dropped in the last hour", Lines: dropped,
			Advice: waiting + ". These replicas ran out of room or time, so some counts are too low. Raise --memory-counters.",
		}
	case counters+settles > 0:
		return &Finding{Severity: Note, Summary: waiting, Advice: "It is delivered once Redis answers. Until then the counts in Redis are too low."}
	default:
		return nil
	}
}

var modeEffects = map[limits.FailureMode]string{
	limits.FailClosed: "Refusing", limits.FailOpen: "Passing unchecked",
	limits.FailLocal: "On each replica's share", limits.FailError: "Left to Envoy's failure_mode_deny",
}

var pastModeEffects = map[limits.FailureMode]string{
	limits.FailClosed: "Were refused", limits.FailOpen: "Passed unchecked",
	limits.FailLocal: "Were on each replica's share", limits.FailError: "Were left to Envoy's failure_mode_deny",
}

// failureModes has a line for each mode, with its domains: those that it has answered for in the last minute, busiest first,
// and while all of Redis is down also the idle ones.
func (e evidence) failureModes(effects map[limits.FailureMode]string) (lines []string) {
	const shown = 5
	counts := map[reports.ModeKey]reports.Counts{}
	for key, series := range e.view.Traffic.Modes {
		if last := series.Last(time.Minute); last.Total() > 0 {
			counts[key] = last
		}
	}
	if e.redis.State == RedisDown {
		addIdleModes(counts, e.rules)
	}
	if e.shadowMode {
		counts = underShadowMode(counts)
	}
	for _, mode := range []limits.FailureMode{limits.FailClosed, limits.FailOpen, limits.FailLocal, limits.FailError} {
		var keys []reports.ModeKey
		for key := range counts {
			if key.Mode == mode {
				keys = append(keys, key)
			}
		}
		slices.SortFunc(keys, func(a, b reports.ModeKey) int {
			return cmp.Or(cmp.Compare(counts[b].Total(), counts[a].Total()), strings.Compare(a.Domain, b.Domain))
		})
		var domains []string
		for _, key := range keys[:min(len(keys), shown)] {
			domains = append(domains, describeDomain(key, counts[key]))
		}
		if len(keys) > shown {
			domains = append(domains, fmt.Sprintf("and %d more", len(keys)-shown))
		}
		if domains != nil {
			lines = append(lines, effects[mode]+": "+strings.Join(domains, ", "))
		}
	}
	return lines
}

func addIdleModes(counts map[reports.ModeKey]reports.Counts, rules *limits.RuleSet) {
	for _, d := range rules.Domains {
		for rule := range d.AllRules() {
			key := reports.ModeKey{Domain: d.Name, Mode: rule.Settings.FailureMode}
			if _, known := counts[key]; !known && slices.ContainsFunc(rule.Limits, func(l *limits.Limit) bool { return !l.Unlimited && !l.Shadow }) {
				counts[key] = reports.Counts{}
			}
		}
	}
}

// underShadowMode has every mode pass calls unchecked, except where a replica without shadow mode has done otherwise.
func underShadowMode(counts map[reports.ModeKey]reports.Counts) map[reports.ModeKey]reports.Counts {
	joined := map[reports.ModeKey]reports.Counts{}
	for key, c := range counts {
		if c[reports.Allowed] == c.Total() {
			key.Mode = limits.FailOpen
		}
		c[reports.Allowed] += joined[key][reports.Allowed]
		joined[key] = c
	}
	return joined
}

func describeDomain(key reports.ModeKey, counts reports.Counts) string {
	switch name := desc.Printable(key.Domain); {
	case counts.Total() == 0:
		return name
	case key.Mode == limits.FailLocal:
		return fmt.Sprintf("%s (%s in the last minute, %d refused)", name, plural(counts.Total(), "call"), counts[reports.Refused])
	default:
		return fmt.Sprintf("%s (%s in the last minute)", name, plural(counts.Total(), "call"))
	}
}
