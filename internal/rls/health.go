package rls

import (
	"io"
	"net/http"
	"sync"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

// healthNames are the names that gRPC health checks may ask for. Checks made for envoyproxy/ratelimit use the second.
var healthNames = []string{"", "ratelimit", rlsv3.RateLimitService_ServiceDesc.ServiceName}

// Health tells load balancers, over gRPC and HTTP, whether to send calls.
type Health struct {
	grpc *health.Server

	mu      sync.Mutex
	problem string
}

// NewHealth returns a health that is not yet good.
func NewHealth() *Health {
	h := &Health{grpc: health.NewServer()}
	h.Set("starting")
	return h
}

// Set says why the service should get no calls, or with "" that it should.
func (h *Health) Set(problem string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.problem = problem
	status := healthpb.HealthCheckResponse_SERVING
	if problem != "" {
		status = healthpb.HealthCheckResponse_NOT_SERVING
	}
	for _, name := range healthNames {
		h.grpc.SetServingStatus(name, status)
	}
}

// ServeHTTP is /healthcheck: 200 and OK, or 500 and the problem.
func (h *Health) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	h.mu.Lock()
	problem := h.problem
	h.mu.Unlock()
	if problem != "" {
		http.Error(w, problem, http.StatusInternalServerError)
		return
	}
	_, _ = io.WriteString(w, "OK")
}
