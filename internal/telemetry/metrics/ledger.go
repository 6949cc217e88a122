package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"envoy-rls/internal/ledger"
)

// NewLedger registers the metrics of usage that Redis has not heard of, and returns what counts a loss of some.
func NewLedger(registry prometheus.Registerer, waiting func() ledger.Waiting) (dropped func(ledger.Loss)) {
	with := promauto.With(registry)
	for kind, count := range map[string]func() int{
		"counter": func() int { return waiting().Counters },
		"settle":  func() int { return waiting().Settles },
	} {
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name:        "envoy_rls_ledger_waiting",
			Help:        "Counters with usage that this replica has yet to deliver to Redis, and settles likewise.",
			ConstLabels: prometheus.Labels{"kind": kind},
		}, func() float64 { return float64(count()) })
	}
	losses := with.NewCounterVec(prometheus.CounterOpts{
		Name: "envoy_rls_ledger_dropped_total",
		Help: "Times that a counter's undelivered usage, or a settle, was dropped for lack of room or time.",
	}, []string{"kind"})
	counters, settles := losses.WithLabelValues("counter"), losses.WithLabelValues("settle")
	return func(loss ledger.Loss) {
		if loss.Settle {
			settles.Inc()
		} else {
			counters.Inc()
		}
	}
}
