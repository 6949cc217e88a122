package main

import (
	"encoding/xml"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func firstTarget(workload string) target {
	return targets()[slices.IndexFunc(targets(), func(t target) bool { return t.workload == workload })]
}

func measured(c contender, throughputs ...float64) *result {
	r := &result{workload: named(baseline), contender: c}
	for _, n := range throughputs {
		r.rounds = append(r.rounds, round{throughput: n})
	}
	return r
}

func TestATargetIsJudgedOnMediansOfSoundRuns(t *testing.T) {
	us := contender{ours, "token_bucket"}
	fourTimes := firstTarget(baseline)
	rs := results{measured(us, 900, 410, 10)}
	assert.Empty(t, fourTimes.judge(rs, us), "without the reference")

	rs = append(rs, measured(contender{kind: shipped}, 90, 110))
	assert.Equal(t, "4.10x met", fourTimes.judge(rs, us))

	rs[1].rounds[0].errors = 1
	assert.Equal(t, "4.10x **void**", fourTimes.judge(rs, us))

	rs[1] = measured(contender{kind: shipped}, 100)
	rs[0].rounds[2].failureMode = 1
	assert.Equal(t, "4.10x **void**", fourTimes.judge(rs, us))

	rs[0] = measured(us, 399)
	assert.Equal(t, "3.99x **missed**", fourTimes.judge(rs, us))
}

func TestTheCachedFloodIsJudgedByTheDifference(t *testing.T) {
	us := contender{ours, noAlgorithm}
	judge := func(ourCPU float64) string {
		return firstTarget("cached").judge(results{
			{workload: named("cached"), contender: us, rounds: []round{{redisCPU: ourCPU}}},
			{workload: named("cached"), contender: contender{kind: shipped}, rounds: []round{{redisCPU: 0.4}}},
		}, us)
	}
	assert.Equal(t, "+0.90 met", judge(1.3))
	assert.Equal(t, "+1.10 **missed**", judge(1.5))
}

func TestThePreviousRunsBesideEachOfOurs(t *testing.T) {
	o, err := parseFlags([]string{"-previous", "old"})
	require.NoError(t, err)
	for _, w := range workloads() {
		algorithms := map[string][]string{}
		for _, c := range o.contendersOn(w) {
			algorithms[c.kind] = append(algorithms[c.kind], c.algorithm)
		}
		assert.Contains(t, algorithms[ours], noAlgorithm, w.name)
		if w.rows == 0 && w.items == 0 && !w.quota { // An earlier release may have no tables, lists or quota service.
			assert.Equal(t, algorithms[ours], algorithms[previous], w.name)
		}
	}

	run := func(kind, algorithm string, s round) *result {
		return &result{workload: named(baseline), contender: contender{kind, algorithm}, rounds: []round{s}}
	}
	assert.Equal(t, table{{named(baseline).title, "token_bucket", "0.90x", "2.00x", "1.25x", "0.50x"}}, previousTable(results{
		run(previous, noAlgorithm, round{}),
		run(ours, "token_bucket", round{throughput: 90, p50: 2, serviceCPU: 25, redisCPU: 5}),
		run(previous, "token_bucket", round{throughput: 100, p50: 1, serviceCPU: 20, redisCPU: 10}),
	})[1:])
}

func TestEveryTargetHasItsRuns(t *testing.T) {
	o, err := parseFlags([]string{"-reference", "ratelimit"})
	require.NoError(t, err)
	var rs results
	for _, w := range workloads() {
		for _, c := range o.contendersOn(w) {
			rs = append(rs, &result{workload: w, contender: c, rounds: []round{{}}})
		}
	}
	assert.Len(t, targetTable(rs), 1+len(targets()))
}

func TestStagesAddTheBaselineOnlyWhereItIsNeeded(t *testing.T) {
	names := func(chosen ...string) (names [][]string) {
		for _, stage := range stages(chosen) {
			var group []string
			for _, w := range stage {
				group = append(group, w.name)
			}
			names = append(names, group)
		}
		return names
	}
	assert.Equal(t, [][]string{{"flood"}}, names("flood"))
	assert.Equal(t, [][]string{{"three", "items", "long"}}, names("long"))
	assert.Equal(t, [][]string{{"one", "rules"}, {"flood"}}, names("flood", "rules"))
	assert.Equal(t, [][]string{{"one"}, {"rate"}}, names("rate"))
	assert.Equal(t, [][]string{{"everyday"}}, names("everyday"))
	assert.Equal(t, [][]string{{"everyday"}, {"one", "keys"}}, names("keys", "everyday"))
}

func TestChartBarsAreToScale(t *testing.T) {
	svg, err := chart(results{measured(contender{ours, "token_bucket"}, 5000), measured(contender{kind: shipped}, 1000)}, "R&D <1>")
	require.NoError(t, err)
	type bar struct {
		Width int `xml:"width,attr"`
	}
	var drawn struct {
		Texts []string `xml:"text"`
		Bars  []bar    `xml:"g>rect"`
	}
	require.NoError(t, xml.Unmarshal(svg, &drawn))
	assert.Equal(t, []bar{{longestBar}, {longestBar / 5}}, drawn.Bars)
	assert.Contains(t, drawn.Texts, "R&D <1>")
}
