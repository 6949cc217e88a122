package refprom

import (
	"maps"
	"math"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/statsd_exporter/pkg/mapper"

	"envoy-rls/internal/telemetry/refstats"
)

// timer is the response time, as a histogram or as a summary.
type timer struct {
	*target // nil if dropped

	count  uint64
	sum    float64
	within map[float64]uint64 // calls up to each bucket's edge
}

func newTimer(mapping Mapping) timer {
	return timer{target: mapping.target(refstats.ResponseTime, mapper.MetricTypeObserver), within: map[float64]uint64{}}
}

// add takes in the changes and returns the metric. A summary's quantiles are those of the changes alone.
func (t *timer) add(changes refstats.Changes) (prometheus.Metric, error) {
	t.count += changes.Calls()
	for _, timing := range changes.ResponseTimes {
		t.sum += t.value(timing) * float64(timing.Calls)
	}
	if t.buckets == nil {
		quantiles := map[float64]float64{}
		for _, q := range t.quantiles {
			quantiles[q] = t.quantile(changes, q)
		}
		return prometheus.NewConstSummary(t.desc, t.count, t.sum, quantiles)
	}
	for _, edge := range t.buckets {
		t.within[edge] += t.callsWithin(changes, edge)
	}
	return prometheus.NewConstHistogram(t.desc, t.count, t.sum, maps.Clone(t.within))
}

func (t *timer) value(timing refstats.Timing) float64 { return float64(timing.Milliseconds) * t.scale }

func (t *timer) callsWithin(changes refstats.Changes, edge float64) (calls uint64) {
	for _, timing := range changes.ResponseTimes {
		if t.value(timing) <= edge {
			calls += timing.Calls
		}
	}
	return calls
}

func (t *timer) quantile(changes refstats.Changes, q float64) float64 {
	rank := q * float64(changes.Calls())
	for _, timing := range changes.ResponseTimes {
		if rank -= float64(timing.Calls); rank <= 0 {
			return t.value(timing)
		}
	}
	return math.NaN()
}
