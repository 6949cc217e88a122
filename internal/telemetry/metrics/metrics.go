// Package metrics is the service's own Prometheus metrics, all named envoy_rls_*. Their labels come from the rules and
// never from a client, and counting a call allocates nothing.
//
// It knows nothing of gRPC or of Redis's client, and does not serve HTTP.
package metrics

import (
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
)

// Options configure [Metrics].
type Options struct {
	Rules          func() *limits.RuleSet // in force
	NearLimitRatio float64                // the share of a budget past which an allowed call is near its limit
	Version        string
}

// Metrics counts what the service does. It is safe for concurrent use.
type Metrics struct {
	domains *domainCollector
	limits  *limitCollector

	duration       prometheus.Histogram
	unknownDomains prometheus.Counter
	tooManyHeld    prometheus.Counter
	refundsIgnored prometheus.Counter
	evictions      prometheus.Counter
	rejected       *prometheus.CounterVec
	outdated       *prometheus.CounterVec
	reloads        *reloads
}

// latencyBuckets are in seconds. One edge is 20 ms, Envoy's default timeout.
var latencyBuckets = []float64{.00005, .0001, .00025, .0005, .001, .0025, .005, .01, .02, .05, .1, .25, 1}

// New registers the metrics, but for [Redis]'s.
func New(registry prometheus.Registerer, options Options) *Metrics {
	with := promauto.With(registry)
	m := &Metrics{
		domains: newDomainCollector(options.Rules),
		limits:  newLimitCollector(options.Rules, options.NearLimitRatio),
		reloads: newReloads(registry, options.Rules),
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "envoy_rls_call_duration_seconds",
			Help:    "Time to decide a call. A hold or a wait for a place is not part of it.",
			Buckets: latencyBuckets,
		}),
		unknownDomains: with.NewCounter(prometheus.CounterOpts{
			Name: "envoy_rls_unknown_domain_calls_total",
			Help: "Calls for a domain that has no rules. They pass.",
		}),
		tooManyHeld: with.NewCounter(prometheus.CounterOpts{
			Name: "envoy_rls_too_many_held_total",
			Help: "Calls that were refused a max_wait because this replica was holding its part of --max-held.",
		}),
		refundsIgnored: with.NewCounter(prometheus.CounterOpts{
			Name: "envoy_rls_refunds_ignored_total",
			Help: "Refunds that gave nothing back, because their limit does not have charge: always.",
		}),
		evictions: with.NewCounter(prometheus.CounterOpts{
			Name: "envoy_rls_memory_evictions_total",
			Help: "Counters in use that were forgotten to stay within --memory-counters, which gives their budget back.",
		}),
		rejected: with.NewCounterVec(prometheus.CounterOpts{
			Name: "envoy_rls_rejected_calls_total",
			Help: "Calls on which no rule was tried, by reason: abandoned, overloaded, malformed, too_large, no_domain, no_authz_domain, no_descriptors, no_rules, panic.",
		}, []string{"reason"}),
		outdated: with.NewCounterVec(prometheus.CounterOpts{
			Name: "envoy_rls_outdated_envoy_calls_total",
			Help: "Calls from an Envoy that does not send all that the domain's limits need. Run generate again.",
		}, []string{"domain"}),
	}
	build := with.NewGauge(prometheus.GaugeOpts{
		Name:        "envoy_rls_build_info",
		Help:        "Always 1; the labels give the build.",
		ConstLabels: prometheus.Labels{"version": options.Version, "go_version": runtime.Version()},
	})
	build.Set(1)
	registry.MustRegister(m.domains, m.limits)
	return m
}

// Observe counts a decided call. It keeps no reference to the verdict.
func (m *Metrics) Observe(v *engine.Verdict, took time.Duration) {
	if !v.Bucket {
		m.duration.Observe(took.Seconds())
	}
	if v.Domain == nil {
		m.unknownDomains.Add(float64(v.Requests()))
		return
	}
	domain := m.domains.of(v)
	domain.observe(v)
	for i := range v.Outcomes {
		m.limits.observe(v, &v.Outcomes[i], domain)
		if v.Outcomes[i].Effect == engine.RefundIgnored {
			m.refundsIgnored.Inc()
		}
	}
	if v.Reason == engine.TooManyHeld {
		m.tooManyHeld.Inc()
	}
}

// Rejected counts a call that was not decided. The reason must be one of a few constants.
func (m *Metrics) Rejected(reason string) { m.rejected.WithLabelValues(reason).Inc() }

// Outdated counts a call that lacked what a domain's list needs. The domain must be one of the rules.
func (m *Metrics) Outdated(domain string) { m.outdated.WithLabelValues(domain).Inc() }

// Evicted counts a counter that memory had no room for.
func (m *Metrics) Evicted() { m.evictions.Inc() }

// Reloaded records an attempt to load the rules, the first included.
func (m *Metrics) Reloaded(err error) { m.reloads.record(err) }
