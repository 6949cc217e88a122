package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"envoy-rls/internal/authz"
	"envoy-rls/internal/certs"
	"envoy-rls/internal/rlqs"
	"envoy-rls/internal/rls"
	"envoy-rls/internal/server/intake"
	"envoy-rls/internal/telemetry"
)

// port is an address and what answers there. Its server is made only once the port is open, because making a gRPC
// server starts goroutines.
type port struct {
	name, addr string
	newServer  func() portServer
}

// portServer is a gRPC or HTTP server.
type portServer struct {
	serve func(net.Listener) error
	stop  func(context.Context) // lets calls in flight finish until the context ends
}

// handlers are the parts that answer on the ports.
type handlers struct {
	service *rls.Service
	authz   *authz.Service
	quotas  *rlqs.Service
	admin   http.Handler
	health  *health
	monitor *telemetry.Telemetry

	rejected func(reason string) // hears of each call that gets no verdict
}

func newPorts(c Config, h handlers, log *zap.Logger) ([]port, error) {
	options, err := grpcOptions(c.GRPC, h, log)
	if err != nil {
		return nil, err
	}
	ports := []port{
		grpcPort(c.GRPC.Addr, options, h.health, h.service, h.authz, h.quotas),
		httpPort("admin", c.Admin.Addr, h.admin, log),
		httpPort("HTTP", c.HTTP.Addr, httpRoutes(c.HTTP, h), log),
	}
	if t := c.Telemetry; t.Options.Stats.Prometheus && !t.Options.Stats.Disabled {
		routes := http.NewServeMux()
		routes.Handle((&url.URL{Path: path.Clean(t.PrometheusPath)}).EscapedPath(), h.monitor.ReferenceMetrics())
		ports = append(ports, httpPort("Prometheus", t.PrometheusAddr, routes, log))
	}
	return ports, nil
}

func grpcOptions(c GRPC, h handlers, log *zap.Logger) ([]grpc.ServerOption, error) {
	security := insecure.NewCredentials()
	if c.TLS.On {
		config, err := certs.Server(c.TLS.Options, log)
		if err != nil {
			return nil, fmt.Errorf("TLS for gRPC: %w", err)
		}
		security = credentials.NewTLS(config)
	}
	reading, err := intake.ServerOptions(security, rls.SettleMark, func() { h.rejected(rls.ReasonAbandoned) })
	if err != nil {
		return nil, err
	}
	aging := grpc.KeepaliveParams(keepalive.ServerParameters{
		MaxConnectionAge: c.MaxConnectionAge, MaxConnectionAgeGrace: c.ConnectionAgeGrace,
	})
	return slices.Concat(rls.ServerOptions(), reading, h.monitor.ServerOptions(), []grpc.ServerOption{aging}), nil
}

// frontEnd is one of Envoy's APIs.
type frontEnd interface {
	Register(grpc.ServiceRegistrar)
}

// grpcPort serves the front ends, with health checks and reflection beside them.
func grpcPort(addr string, options []grpc.ServerOption, health *health, frontEnds ...frontEnd) port {
	return port{name: "gRPC", addr: addr, newServer: func() portServer {
		server := grpc.NewServer(options...)
		for _, f := range frontEnds {
			f.Register(server)
		}
		healthpb.RegisterHealthServer(server, health.grpc)
		reflection.Register(server)
		return portServer{serve: server.Serve, stop: func(ctx context.Context) {
			defer context.AfterFunc(ctx, server.Stop)()
			server.GracefulStop()
		}}
	}}
}

func httpRoutes(c HTTP, h handlers) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("/healthcheck", h.health)
	routes.Handle("/metrics", h.monitor.Metrics())
	if c.JSON {
		routes.Handle("/json", h.monitor.TraceHTTP(h.service))
	}
	return routes
}

func httpPort(name, addr string, handler http.Handler, log *zap.Logger) port {
	return port{name: name, addr: addr, newServer: func() portServer {
		server := &http.Server{
			Handler: handler, ErrorLog: zap.NewStdLog(log),
			ReadTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		}
		return portServer{serve: server.Serve, stop: func(ctx context.Context) {
			if server.Shutdown(ctx) != nil {
				_ = server.Close()
			}
		}}
	}}
}
