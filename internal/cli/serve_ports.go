package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"envoy-rls/internal/certs"
	"envoy-rls/internal/cli/settings"
	"envoy-rls/internal/rls"
)

// port is a server and where it listens.
type port struct {
	name, addr string
	serve      func(net.Listener) error
	stop       func(context.Context) // lets calls in flight finish until the context ends
}

// ports returns the servers, each of which must be stopped whether or not it has served.
func (s *server) ports() ([]port, error) {
	service := s.newService()
	grpcPort, err := s.grpcPort(service)
	if err != nil {
		return nil, err
	}
	ports := []port{
		grpcPort,
		s.httpPort("admin", s.settings.Admin.Addr, s.admin),
		s.httpPort("HTTP", s.settings.HTTP.Addr, s.routes(service)),
	}
	if t := s.settings.Telemetry; t.Options.Stats.Prometheus && !t.Options.Stats.Disabled {
		routes := http.NewServeMux()
		routes.Handle((&url.URL{Path: path.Clean(t.PrometheusPath)}).EscapedPath(), s.telemetry.ReferenceMetrics())
		ports = append(ports, s.httpPort("Prometheus", t.PrometheusAddr, routes))
	}
	return ports, nil
}

func (s *server) routes(service *rls.Service) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("/healthcheck", s.health)
	routes.Handle("/metrics", s.telemetry.Metrics())
	if s.settings.HTTP.JSON {
		routes.Handle("/json", s.telemetry.TraceHTTP(service))
	}
	return routes
}

func (s *server) grpcPort(service *rls.Service) (port, error) {
	given := s.settings.GRPC
	options := append(s.telemetry.ServerOptions(), grpc.KeepaliveParams(keepalive.ServerParameters{
		MaxConnectionAge: given.MaxConnectionAge, MaxConnectionAgeGrace: given.ConnectionAgeGrace,
	}))
	if given.TLS.On {
		config, err := certs.Server(given.TLS.Options, s.log)
		if err != nil {
			return port{}, fmt.Errorf("TLS for gRPC: %w", err)
		}
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	server := rls.NewServer(service, s.health, options...)
	return port{name: "gRPC", addr: given.Addr, serve: server.Serve, stop: func(ctx context.Context) {
		defer context.AfterFunc(ctx, server.Stop)()
		server.GracefulStop()
	}}, nil
}

func (s *server) httpPort(name, addr string, handler http.Handler) port {
	server := &http.Server{
		Handler: handler, ErrorLog: zap.NewStdLog(s.log),
		ReadTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	return port{name: name, addr: addr, serve: server.Serve, stop: func(ctx context.Context) {
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}}
}

// listen opens every port or none.
func listen(ports []port) (listeners []net.Listener, err error) {
	for _, p := range ports {
		listener, err := listenOn(p.addr)
		if err != nil {
			for _, open := range listeners {
				_ = open.Close()
			}
			return nil, fmt.Errorf("%s port: %w", p.name, err)
		}
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

func listenOn(addr string) (net.Listener, error) {
	socket, isUnix := strings.CutPrefix(addr, settings.UnixPrefix)
	if !isUnix {
		return net.Listen("tcp", addr)
	}
	if abandoned(socket) {
		_ = os.Remove(socket) // If it stays, Listen says so.
	}
	return net.Listen("unix", socket)
}

// abandoned reports whether a socket is left over from a process that was killed.
func abandoned(socket string) bool {
	if info, err := os.Lstat(socket); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", socket)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
