// Package tracing gives each call an OpenTelemetry span that continues Envoy's trace, and exports the spans over OTLP.
// The standard OTEL_EXPORTER_OTLP_* variables say where to. A span holds no client's value.
//
// It knows nothing of rules. When tracing is off, nothing of this package is on a call's path.
package tracing

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc/filters"
	"go.opentelemetry.io/contrib/propagators/b3"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// Options configure a [Tracer].
type Options struct {
	Enabled      bool    // TRACING_ENABLED
	Protocol     string  // TRACING_EXPORTER_PROTOCOL: http, the default, or grpc
	ServiceName  string  // TRACING_SERVICE_NAME
	Namespace    string  // TRACING_SERVICE_NAMESPACE
	InstanceID   string  // TRACING_SERVICE_INSTANCE_ID; random if empty
	SamplingRate float64 // TRACING_SAMPLING_RATE, for calls that come without a trace; the others follow their caller
}

// Tracer makes spans, which go nowhere unless [Tracer.Run] is running.
type Tracer struct {
	provider   *sdktrace.TracerProvider
	propagator propagation.TextMapPropagator
	newClient  func() otlptrace.Client
}

// New returns a tracer that understands W3C and B3 headers.
func New(options Options) (*Tracer, error) {
	t := &Tracer{propagator: propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, b3.New())}
	switch strings.ToLower(options.Protocol) {
	case "", "http":
		t.newClient = func() otlptrace.Client { return otlptracehttp.NewClient() }
	case "grpc":
		t.newClient = func() otlptrace.Client { return otlptracegrpc.NewClient() }
	default:
		return nil, fmt.Errorf("tracing protocol %q: want http or grpc", options.Protocol)
	}
	t.provider = sdktrace.NewTracerProvider(
		sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(options.SamplingRate))),
		sdktrace.WithResource(resource.NewSchemaless(
			attribute.String("service.name", options.ServiceName),
			attribute.String("service.namespace", options.Namespace),
			attribute.String("service.instance.id", cmp.Or(options.InstanceID, rand.Text())),
		)),
	)
	return t, nil
}

// ServerOption traces a gRPC server's calls, but for health checks.
func (t *Tracer) ServerOption() grpc.ServerOption {
	return grpc.StatsHandler(otelgrpc.NewServerHandler(otelgrpc.WithTracerProvider(t.provider),
		otelgrpc.WithPropagators(t.propagator), otelgrpc.WithFilter(filters.Not(filters.HealthCheck()))))
}

// Handler traces the requests to an HTTP handler, under the pattern that it is mounted at.
func (t *Tracer) Handler(next http.Handler) http.Handler {
	tracer := t.provider.Tracer("envoy-rls")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := t.propagator.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		ctx, span := tracer.Start(ctx, r.Pattern, trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// lastExportTimeout is how long an absent collector can delay the process's exit.
const lastExportTimeout = 2 * time.Second

// Run exports spans until ctx ends, and then those that are left. Spans that the collector is too slow for are dropped.
func (t *Tracer) Run(ctx context.Context, logger *zap.Logger) {
	report := func(err error) { logger.Warn("Cannot export spans", zap.Error(err)) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(report))
	exporter, err := otlptrace.New(ctx, t.newClient())
	if err != nil {
		report(err)
		return
	}
	t.provider.RegisterSpanProcessor(sdktrace.NewBatchSpanProcessor(exporter))
	<-ctx.Done()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastExportTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		report(err)
	}
}
