// Package telemetry joins the ways in which the service reports on itself: its own Prometheus metrics, the statistics
// of envoyproxy/ratelimit with their exporters, and traces.
//
// It listens on no port and reads no flag, and nothing in it can change a verdict.
package telemetry

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/feed"
	"envoy-rls/internal/ledger"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/telemetry/metrics"
	"envoy-rls/internal/telemetry/sparse"
	"envoy-rls/internal/telemetry/tracing"
)

// Options configure [Telemetry].
type Options struct {
	Logger         *zap.Logger
	Version        string
	Rules          func() *limits.RuleSet // in force
	NearLimitRatio float64                // NEAR_LIMIT_RATIO
	Stats          StatsOptions
	Tracing        TracingOptions
}

// TracingOptions say whether and how calls are traced.
type TracingOptions = tracing.Options

// Telemetry is told what the service does, and reports it. It is safe for concurrent use.
type Telemetry struct {
	logger   *zap.Logger
	sparse   sparse.Log
	registry *prometheus.Registry
	metrics  *metrics.Metrics
	stats    *statistics
	tracer   *tracing.Tracer // nil when off
}

// New checks the options. Nothing is sent anywhere before [Telemetry.Run].
func New(options Options) (*Telemetry, error) {
	t := &Telemetry{logger: options.Logger, sparse: sparse.New(options.Logger), registry: prometheus.NewRegistry()}
	t.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	t.metrics = metrics.New(t.registry, metrics.Options{
		Rules: options.Rules, NearLimitRatio: options.NearLimitRatio, Version: options.Version,
	})
	var err error
	if t.stats, err = newStatistics(options); err != nil {
		return nil, err
	}
	if options.Tracing.Enabled {
		if t.tracer, err = tracing.New(options.Tracing); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// Run exports statistics and spans until ctx ends, and then those that are left. End it after the last call.
func (t *Telemetry) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { t.stats.push(ctx, t.logger) })
	running.Go(func() { t.stats.forgetIdle(ctx) })
	if t.tracer != nil {
		running.Go(func() { t.tracer.Run(ctx, t.logger) })
	}
	running.Wait()
}

// Observe counts a call that took so long to decide, any hold aside. It keeps no reference to the call or the verdict.
func (t *Telemetry) Observe(call *limits.Call, v *engine.Verdict, took time.Duration) {
	for i := range v.Outcomes {
		if o := &v.Outcomes[i]; o.Effect == engine.RefundIgnored {
			t.sparse().Warn("A refund was ignored, since its limit does not charge every call. Set charge: always, or use a reservation",
				zap.String("domain", v.Domain.Name), zap.String("limit", o.Limit.Label()))
		}
	}
	t.metrics.Observe(v, took)
	if !t.stats.options.Disabled {
		t.stats.table.Observe(call, v, took)
	}
}

// Rejected counts a call that was answered with an error instead of decided. The reason must be one of a few constants.
func (t *Telemetry) Rejected(reason string) {
	t.metrics.Rejected(reason)
	t.stats.table.Rejected()
}

// Evicted counts a counter that memory had no room for, and says so in the log once a minute.
func (t *Telemetry) Evicted() {
	t.metrics.Evicted()
	t.sparse().Warn("Memory is full, so counters in use are being forgotten and their clients get a new budget: raise --memory-counters")
}

// Noticed counts a call that lacked what a domain's list needs, and says so in the log once a minute.
func (t *Telemetry) Noticed(n feed.Notice) {
	t.metrics.Outdated(n.Domain)
	if line := t.sparse().Check(zap.WarnLevel, n.Summary()); line != nil {
		line.Write(zap.String("domain", n.Domain), zap.String("lacks", string(n.Lacks)), zap.String("advice", n.Advice()))
	}
}

// Reloaded records an attempt to load the rules, the first included.
func (t *Telemetry) Reloaded(err error) {
	t.metrics.Reloaded(err)
	t.stats.table.Reloaded(err)
}

// Redis adds the metrics of a Redis backend, and returns its observer. It may be called once.
func (t *Telemetry) Redis(errorKinds []string) *metrics.Redis {
	return metrics.NewRedis(t.registry, errorKinds)
}

// Ledger registers the ledger's metrics, and returns what counts and logs a loss.
func (t *Telemetry) Ledger(waiting func() ledger.Waiting) func(ledger.Loss) {
	count := metrics.NewLedger(t.registry, waiting)
	return func(loss ledger.Loss) {
		count(loss)
		t.sparse().Warn("Usage that Redis has not heard of was dropped, so some counts are too low. Raise --memory-counters if this recurs")
	}
}

// Notifications adds the metric of notify_at, and returns what counts a result. It may be called once.
func (t *Telemetry) Notifications(results []string) func(result string) {
	return metrics.NewNotifications(t.registry, results)
}

// Quotas adds the metrics of the quota service. It may be called once.
func (t *Telemetry) Quotas() *metrics.Quotas { return metrics.NewQuotas(t.registry) }

// Metrics serves the service's own metrics.
func (t *Telemetry) Metrics() http.Handler { return t.handler(t.registry) }

// ReferenceMetrics serves those and the metrics of envoyproxy/ratelimit, whose labels may hold clients' values.
func (t *Telemetry) ReferenceMetrics() http.Handler {
	return t.handler(prometheus.Gatherers{t.registry, t.stats.registry})
}

func (t *Telemetry) handler(gatherer prometheus.Gatherer) http.Handler {
	const maxScrapes = 8 // at once; each holds a copy of every series
	return promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{
		ErrorLog: zap.NewStdLog(t.logger), ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapes,
	})
}

// StatsText serves the statistics of envoyproxy/ratelimit as text, with or without the names that hold clients' values.
func (t *Telemetry) StatsText(clientsValues bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		if !t.stats.options.Disabled {
			t.stats.table.WriteText(w, clientsValues)
		}
	})
}

// ServerOptions trace a gRPC server's calls. There are none when tracing is off.
func (t *Telemetry) ServerOptions() []grpc.ServerOption {
	if t.tracer == nil {
		return nil
	}
	return []grpc.ServerOption{t.tracer.ServerOption()}
}

// TraceHTTP traces a handler's requests, or returns it as it is when tracing is off.
func (t *Telemetry) TraceHTTP(h http.Handler) http.Handler {
	if t.tracer == nil {
		return h
	}
	return t.tracer.Handler(h)
}
