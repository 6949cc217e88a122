package server

import (
	"io"
	"net/http"
	"sync"

	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/authz"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/fleet/topups"
	"envoy-rls/internal/rlqs"
	"envoy-rls/internal/rls"
)

// healthNames are the names that gRPC health checks may ask for. Checks made for envoyproxy/ratelimit use the second.
var healthNames = []string{"", "ratelimit", rls.ServiceName, authz.ServiceName, rlqs.ServiceName}

// health tells load balancers, over gRPC and HTTP, whether to send calls. Both give the answer of the last refresh,
// since gRPC's watchers must be told of a change and cannot ask.
type health struct {
	life   Life
	rules  *rulesInForce
	tables *tables.Keeper
	topUps *topups.Store
	redis  *sharedRedis
	grpc   *grpchealth.Server

	mu      sync.Mutex
	problem string
}

// newHealth returns a health that is not yet good.
func newHealth(life Life, rules *rulesInForce, keeper *tables.Keeper, topUps *topups.Store, redis *sharedRedis) *health {
	h := &health{life: life, rules: rules, tables: keeper, topUps: topUps, redis: redis, grpc: grpchealth.NewServer()}
	h.set("starting")
	return h
}

// refresh looks for a reason why the service should get no calls.
func (h *health) refresh() {
	switch {
	case !h.life.StartWithoutRules && !h.rules.loaded.Load():
		h.set("waiting for the first rules")
	case h.life.NeedsDomain && (!h.rules.loaded.Load() || len(h.rules.set.Load().Domains) == 0):
		h.set("the rules have no domain")
	case h.tables.Starting(), h.topUps.Starting():
		h.set("reading tables")
	case h.life.NeedsRedis && redisState(h.redis).State == admin.RedisDown:
		h.set("Redis is down")
	default:
		h.set("")
	}
}

// set says why the service should get no calls, or with "" that it should.
func (h *health) set(problem string) {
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
func (h *health) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	h.mu.Lock()
	problem := h.problem
	h.mu.Unlock()
	if problem != "" {
		http.Error(w, problem, http.StatusInternalServerError)
		return
	}
	_, _ = io.WriteString(w, "OK")
}
