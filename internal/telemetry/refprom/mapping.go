package refprom

import (
	"cmp"
	_ "embed"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/statsd_exporter/pkg/mapper"
)

//go:embed mapping.yaml
var builtIn string

// Mapping turns StatsD-style names into Prometheus's.
type Mapping struct {
	mapper *mapper.MetricMapper
}

// newMapper gives it a logger, without which it panics at a key that it considers outdated.
func newMapper() *mapper.MetricMapper {
	return &mapper.MetricMapper{Logger: slog.New(slog.DiscardHandler)}
}

// BuiltIn returns the names that envoyproxy/ratelimit gives without a mapping file. With milliseconds, the response
// time is in those despite its name.
func BuiltIn(milliseconds bool) Mapping {
	m := newMapper()
	if err := m.InitFromYAMLString(builtIn); err != nil {
		panic(err)
	}
	if milliseconds {
		for i := range m.Mappings {
			m.Mappings[i].Scale.Set = false
		}
	}
	return Mapping{m}
}

// Load reads a mapping file of statsd_exporter.
func Load(path string) (Mapping, error) {
	m := newMapper()
	if err := m.InitFromFile(path); err != nil {
		return Mapping{}, fmt.Errorf("mapping file %s: %w", path, err)
	}
	return Mapping{m}, nil
}

// target is the series that a statistic is added to. Several may have the same.
type target struct {
	id    string
	desc  *prometheus.Desc
	scale float64

	buckets   []float64 // of a timer that is a histogram
	quantiles []float64 // of one that is a summary
}

// help is the same for all, since series of one name must agree on it whichever mappings they come from.
const help = "A statistic under its name in envoyproxy/ratelimit."

// target returns nil for a statistic that the mapping drops.
func (m Mapping) target(stat string, kind mapper.MetricType) *target {
	rule, labels, mapped := m.mapper.GetMapping(stat, kind)
	if !mapped {
		rule = &mapper.MetricMapping{Name: stat}
	}
	if rule.Action == mapper.ActionTypeDrop || rule.Name == "" {
		return nil
	}
	name := mapper.EscapeMetricName(rule.Name)
	t := &target{id: name, desc: prometheus.NewDesc(name, help, nil, labels), scale: 1}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if labels[key] != "" { // To Prometheus an empty label is no label.
			t.id += fmt.Sprintf(",%s=%q", key, labels[key])
		}
	}
	if rule.Scale.Set {
		t.scale = rule.Scale.Val
	}
	if kind == mapper.MetricTypeObserver {
		t.shapeTimer(rule, &m.mapper.Defaults)
	}
	return t
}

func (t *target) shapeTimer(rule *mapper.MetricMapping, defaults *mapper.MapperConfigDefaults) {
	if cmp.Or(rule.ObserverType, defaults.ObserverType) == mapper.ObserverTypeHistogram {
		t.buckets = cmp.Or(rule.HistogramOptions, &defaults.HistogramOptions).Buckets
		return
	}
	for _, objective := range cmp.Or(rule.SummaryOptions, &defaults.SummaryOptions).Quantiles {
		t.quantiles = append(t.quantiles, objective.Quantile)
	}
}
