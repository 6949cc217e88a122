package main

import (
	"bytes"
	_ "embed"
	"html/template"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
)

//go:embed chart.svg.tmpl
var chartTemplate string

// The chart's measures, in pixels.
const (
	chartTop   = 56
	groupGap   = 24
	barPitch   = 20
	longestBar = 450
)

type chartGroup struct {
	Title string
	Y     int
	Bars  []chartBar
}

type chartBar struct {
	Label, Value, Color string
	Y, Width            int
}

// chart draws the throughput of the workloads that saturate the service and have rivals, all on one scale.
func chart(all results, hardware string) ([]byte, error) {
	colors := map[string]string{ours: "#0969da", empty: "#d1d9e0", shipped: "#818b98", tuned: "#59636e"}
	all = slices.DeleteFunc(slices.Clone(all), func(r *result) bool { return r.contender.kind == previous })
	longest := 1.0
	for _, r := range all {
		longest = max(longest, throughput(r))
	}

	var groups []chartGroup
	y := chartTop
	for _, w := range workloads() {
		rs := all.on(w)
		if len(rs) == 0 || w.variantOf != "" || w.inFlight == 1 || w.mode == fixedRate || w.mode == throughEnvoy {
			continue
		}
		y += groupGap
		group := chartGroup{Title: w.title, Y: y}
		y += barPitch / 2
		for _, r := range rs {
			bar := chartBar{
				Label: r.contender.String(), Value: humanize.Comma(int64(math.Round(throughput(r)))), Color: colors[r.contender.kind],
				Y: y, Width: int(longestBar * throughput(r) / longest),
			}
			if !r.sound() {
				bar.Value += " (void)"
			}
			group.Bars = append(group.Bars, bar)
			y += barPitch
		}
		groups = append(groups, group)
	}

	var svg bytes.Buffer
	err := template.Must(template.New("chart").Parse(chartTemplate)).Execute(&svg, struct {
		Hardware string
		Height   int
		Groups   []chartGroup
	}{hardware, y + barPitch, groups})
	return svg.Bytes(), err
}
