package main

import (
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func measured(c contender, throughputs ...float64) *result {
	r := &result{workload: workloads()[0], contender: c}
	for _, n := range throughputs {
		r.rounds = append(r.rounds, round{throughput: n})
	}
	return r
}

func TestATargetIsJudgedOnMediansOfSoundRuns(t *testing.T) {
	us := contender{ours, "token_bucket"}
	fourTimes := targets()[0]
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

func TestEveryTargetHasItsRuns(t *testing.T) {
	o, err := parseFlags([]string{"-reference", "ratelimit"})
	require.NoError(t, err)
	var rs results
	for _, w := range workloads() {
		for _, c := range o.contendersOn(w) {
			rs = append(rs, &result{workload: w, contender: c, rounds: []round{{}}})
		}
	}
	assert.Len(t, targetTable(o.algorithms, rs), 1+len(targets()))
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
	assert.Equal(t, [][]string{{"one", "rules"}, {"flood"}}, names("flood", "rules"))
	assert.Equal(t, [][]string{{"one"}, {"rate"}}, names("rate"))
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
