package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"envoy-rls/internal/limits"
)

type reloads struct {
	succeeded, failed prometheus.Counter
	failing, loadedAt prometheus.Gauge
}

func newReloads(registry prometheus.Registerer, rules func() *limits.RuleSet) *reloads {
	with := promauto.With(registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "envoy_rls_config_limits",
		Help: "Limits in the rules in force.",
	}, func() float64 { return float64(len(rules().Limits)) })
	attempts := with.NewCounterVec(prometheus.CounterOpts{
		Name: "envoy_rls_config_loads_total",
		Help: "Attempts to load the rules, the first included, by result: success or failure.",
	}, []string{"result"})
	return &reloads{
		succeeded: attempts.WithLabelValues("success"),
		failed:    attempts.WithLabelValues("failure"),
		failing: with.NewGauge(prometheus.GaugeOpts{
			Name: "envoy_rls_config_last_load_failed",
			Help: "1 if the latest rules were rejected, so that older ones are in force.",
		}),
		loadedAt: with.NewGauge(prometheus.GaugeOpts{
			Name: "envoy_rls_config_loaded_timestamp_seconds",
			Help: "When the rules in force were loaded, or 0 before the first.",
		}),
	}
}

func (r *reloads) record(err error) {
	if err != nil {
		r.failed.Inc()
		r.failing.Set(1)
		return
	}
	r.succeeded.Inc()
	r.failing.Set(0)
	r.loadedAt.SetToCurrentTime()
}
