package dropin

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"envoy-rls/internal/testenv"
	"envoy-rls/test/kube"
)

// collector keeps the spans that it is sent.
type collector struct {
	otlp.UnimplementedTraceServiceServer

	mu       sync.Mutex
	received otlp.ExportTraceServiceRequest
}

func (c *collector) Export(_ context.Context, request *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	proto.Merge(&c.received, request)
	return new(otlp.ExportTraceServiceResponse), nil
}

func (c *collector) listen(t *testing.T, protocol string) (addr string) {
	t.Helper()
	if protocol == "http" {
		return testenv.StartUpstream(t, func(_ http.ResponseWriter, r *http.Request) {
			var request otlp.ExportTraceServiceRequest
			body, _ := io.ReadAll(r.Body) // One that is cut short does not decode.
			assert.NoError(t, proto.Unmarshal(body, &request))
			_, _ = c.Export(r.Context(), &request)
		})
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	otlp.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }() // Ends with Stop.
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

// spans returns them by trace, and all that was sent as text.
func (c *collector) spans() (byTrace map[string]*tracev1.Span, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	byTrace = map[string]*tracev1.Span{}
	for _, resource := range c.received.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				byTrace[hex.EncodeToString(span.GetTraceId())] = span
			}
		}
	}
	return byTrace, c.received.String()
}

// Envoy's own spans go to the application, which drops them.
const envoysTracing = `{provider: {name: envoy.tracers.opentelemetry, typed_config: {
	"@type": type.googleapis.com/envoy.config.trace.v3.OpenTelemetryConfig,
	service_name: envoy, grpc_service: {envoy_grpc: {cluster_name: upstream}}}}}`

func TestSpansContinueEnvoysTrace(t *testing.T) {
	t.Parallel()
	const cluster, clientsSpan = "ratelimit", "00f067aa0ba902b7"
	sampled, unsampled, overJSON := strings.Repeat("a1", 16), strings.Repeat("b2", 16), strings.Repeat("c3", 16)
	for _, protocol := range []string{"http", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			var c collector
			pod := kube.NewPod(t, "redis:6379", testenv.StartRedis(t).Addr)
			pod.Mount(rulesPath, map[string]string{"config.yaml": istioRules})
			start(pod, append([]string{
				"TRACING_ENABLED=true", "TRACING_EXPORTER_PROTOCOL=" + protocol, "TRACING_SERVICE_NAME=limits", "TRACING_SAMPLING_RATE=0",
				"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + c.listen(t, protocol), "OTEL_BSP_SCHEDULE_DELAY=10",
			}, istioEnv...)...)
			envoy := kube.StartProxy(t, kube.Proxy{
				Cluster: cluster, Filter: filter("ratelimit", cluster), Tracing: envoysTracing,
				RateLimits: `[{actions: [{request_headers: {header_name: ":path", descriptor_key: PATH}}]}]`,
			}, pod)

			testenv.Get(t, envoy.URL+"/private", "traceparent", "00-"+unsampled+"-"+clientsSpan+"-00")
			testenv.Get(t, envoy.URL+"/private", "traceparent", "00-"+sampled+"-"+clientsSpan+"-01")
			testenv.Get(t, "http://"+pod.Addr(8080)+"/json", "b3", overJSON+"-"+clientsSpan+"-1")
			pod.Await("the spans", func() bool {
				spans, _ := c.spans()
				return spans[sampled] != nil && spans[overJSON] != nil
			})

			spans, text := c.spans()
			assert.Len(t, spans, 2, "Envoy decides what is sampled")
			assert.Equal(t, "envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit", spans[sampled].GetName())
			assert.Len(t, spans[sampled].GetParentSpanId(), 8)
			assert.NotEqual(t, clientsSpan, hex.EncodeToString(spans[sampled].GetParentSpanId()), "the parent is Envoy's span")
			assert.Equal(t, "/json", spans[overJSON].GetName())
			assert.Contains(t, text, `"limits"`)
			assert.NotContains(t, text, "private")
		})
	}
}
