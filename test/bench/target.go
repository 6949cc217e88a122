package main

import "fmt"

type relation string

const (
	atLeast relation = "at least"
	atMost  relation = "at most"
	under   relation = "under"
	// overBy bounds the difference from a rival, where the others bound the ratio.
	overBy relation = "over by at most"
)

func (r relation) holds(value, bound float64) bool {
	switch r {
	case atLeast:
		return value >= bound
	case atMost, overBy:
		return value <= bound
	default:
		return value < bound
	}
}

// target bounds a figure of envoy-rls, or how it compares with the same figure of a rival.
type target struct {
	workload string
	figure   string
	metric   metric
	rival    string // a kind of contender; ours means itself on the workload that this one varies, and "" no ratio
	relation relation
	bound    float64
}

func targets() []target {
	const calls, redis = "calls a second", "Redis CPU a call"
	return []target{
		{"everyday", redis, redisCPU, shipped, atMost, 1.35},
		{"everyday", "p50", p50, shipped, atMost, 1},
		{"everyday", "peak memory", peakMiB, shipped, atMost, 1.7},
		{baseline, calls, throughput, shipped, atLeast, 4},
		{baseline, calls, throughput, tuned, atLeast, 3},
		{baseline, calls, throughput, empty, atLeast, 0.65},
		{baseline, redis, redisCPU, shipped, atMost, 0.3},
		{baseline, "peak memory, MiB", peakMiB, "", under, 100},
		{baseline, "Redis bytes a counter", counterBytes, "", atMost, 180},
		{"keys", calls, throughput, ours, atLeast, 0.85},
		{"rules", calls, throughput, ours, atLeast, 0.85},
		{"connections", calls, throughput, ours, atLeast, 0.85},
		{"table", calls, throughput, ours, atLeast, 0.9},
		{"table", "peak memory, MiB", peakMiB, ours, overBy, 200},
		{"table", "a sync, ms", syncMillis, "", under, 30_000},
		{"table", "Redis's longest command in a sync, µs", heldMicros, "", atMost, 10_000},
		{"table", "a change of one row, % of that in a table of ten", rowPercent, "", atMost, 125},
		{"table", "5,000 addresses blocked on another replica, ms", spreadMillis, "", under, 2000},
		{"table", "back in Redis after FLUSHALL, ms", restoreMillis, "", under, 5000},
		{"table", "refusing three million rows, ms", refusalMillis, "", under, 10_000},
		{"three", calls, throughput, shipped, atLeast, 3},
		{"three", redis, redisCPU, shipped, atMost, 0.75},
		{"items", "service CPU a call", serviceCPU, ours, atMost, 1.2},
		{"long", "service CPU a call", serviceCPU, ours, atMost, 1.2},
		{"check", "service CPU a call", serviceCPU, ours, atMost, 1.3},
		{"generated", "added p50", addedP50, ours, atMost, 1.15},
		{"hot", "calls miscounted", miscounted, "", atMost, 0},
		{"hot", redis, redisCPU, shipped, atMost, 0.25},
		{"cluster", calls, throughput, shipped, atLeast, 3},
		{"cluster", redis, redisCPU, shipped, atMost, 0.7},
		{"cached", redis + ", µs", redisCPU, shipped, overBy, 1},
		{"flood", calls, throughput, empty, atLeast, 0.8},
		{"flood", "script calls a second", scriptRate, "", under, 100},
		{"rate", "p99", p99, shipped, atMost, 0.5},
		{"quota", "service and Redis CPU a request", bothCPU, shipped, under, 0.01},
		{"quota", "added p50", addedP50, calling, under, 0.2},
		{"single", "p50", p50, shipped, atMost, 1},
		{"single", "p99", p99, shipped, atMost, 1},
	}
}

func (t target) String() string {
	if t.relation == overBy && t.rival == ours {
		return fmt.Sprintf("%s: at most %g over its own on %q", t.figure, t.bound, named(t.workload).variantOf)
	}
	if t.relation == overBy {
		return fmt.Sprintf("%s: at most %g over the %s's", t.figure, t.bound, contender{kind: t.rival})
	}
	text := fmt.Sprintf("%s: %s %g", t.figure, t.relation, t.bound)
	switch t.rival {
	case "":
		return text
	case ours:
		return fmt.Sprintf("%sx its own on %q", text, named(t.workload).variantOf)
	}
	return fmt.Sprintf("%sx the %s's", text, contender{kind: t.rival})
}

// judge gives the figure or ratio that c reached and the verdict, or "" if a run that it needs was not made or the
// target is not for c.
func (t target) judge(rs results, c contender) string {
	if t.workload == "flood" && c.algorithm == noAlgorithm {
		return "" // Without the local cache the reference's rules charge every refused call, so Redis must hear of each.
	}
	r := rs.find(t.workload, c)
	rival := rs.find(t.workload, contender{kind: t.rival})
	if t.rival == ours {
		rival = rs.find(named(t.workload).variantOf, c)
	}
	if r == nil || t.rival != "" && rival == nil {
		return ""
	}
	value, sound := t.metric(r), r.sound()
	text := fmt.Sprintf("%.0f", value)
	switch {
	case rival == nil:
	case t.relation == overBy:
		value, sound = value-t.metric(rival), sound && rival.sound()
		text = fmt.Sprintf("%+.2f", value)
	default:
		value, sound = value/t.metric(rival), sound && rival.sound()
		if text = fmt.Sprintf("%.2fx", value); t.bound < 0.1 {
			text = fmt.Sprintf("%.4fx", value)
		}
	}
	switch {
	case !t.relation.holds(value, t.bound):
		return text + " **missed**"
	case !sound:
		return text + " **void**"
	}
	return text + " met"
}
