// Package refprom exports [refstats] to Prometheus under the names and labels of envoyproxy/ratelimit.
//
// It knows nothing of rules or calls, and does not serve HTTP.
package refprom

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/statsd_exporter/pkg/mapper"

	"envoy-rls/internal/telemetry/refstats"
)

// Collector is a [prometheus.Collector]. It does its work when scraped, and none between scrapes.
type Collector struct {
	mapping Mapping

	mu       sync.Mutex
	reader   *refstats.Reader
	targets  map[string]*target // by statistic, since mapping one is slow
	counters map[string]counter // by target
	timer    timer
}

// counter sums rises rather than totals, so that it does not fall when one of its statistics goes with its rule.
type counter struct {
	desc  *prometheus.Desc
	value float64
}

// New returns a collector of stats.
func New(stats *refstats.Stats, mapping Mapping) *Collector {
	return &Collector{mapping: mapping, reader: stats.NewReader(), timer: newTimer(mapping)}
}

// Describe sends nothing: the names are not known in advance, and series of one name may differ in their labels.
func (c *Collector) Describe(chan<- *prometheus.Desc) {}

// Collect sends the series of the statistics that exist now.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	changes := c.reader.Read()
	c.addCounters(changes.Counters)
	for _, n := range c.counters {
		metric, err := prometheus.NewConstMetric(n.desc, prometheus.CounterValue, n.value)
		out <- orInvalid(n.desc, metric, err)
	}
	if c.timer.target != nil {
		metric, err := c.timer.add(changes)
		out <- orInvalid(c.timer.desc, metric, err)
	}
}

func (c *Collector) addCounters(rises map[string]uint64) {
	targets, counters := make(map[string]*target, len(rises)), make(map[string]counter, len(c.counters))
	for stat, rise := range rises {
		t, known := c.targets[stat]
		if !known {
			t = c.mapping.target(stat, mapper.MetricTypeCounter)
		}
		if targets[stat] = t; t == nil {
			continue
		}
		n, started := counters[t.id]
		if !started {
			n = counter{t.desc, c.counters[t.id].value}
		}
		n.value += float64(rise) * t.scale
		counters[t.id] = n
	}
	c.targets, c.counters = targets, counters
}

// orInvalid lets the registry report what a user's mapping got wrong, such as a reserved label.
func orInvalid(desc *prometheus.Desc, metric prometheus.Metric, err error) prometheus.Metric {
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return metric
}
