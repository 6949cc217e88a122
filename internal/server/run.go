package server

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	healthInterval = 100 * time.Millisecond

	// After the drain period, Run returns within the sum of these.
	finishTimeout  = 5 * time.Second // for calls in flight
	cleanUpTimeout = 3 * time.Second // for leaving Redis and sending the last metrics

	// leaveTimeout is the part of cleanUpTimeout for which Redis's connections stay open, to deliver the ledger and to leave
	// the count of replicas.
	leaveTimeout = 2500 * time.Millisecond
)

// Run opens every port or none, and serves until ctx ends or a port fails. It may be called once.
//
// When ctx ends the service reports unready but serves on for the drain period. Then it closes its ports, lets the calls
// in flight finish, and ends its tasks. Each step is bounded in time, whatever callers and Redis do.
func (s *Server) Run(ctx context.Context) error {
	listeners, err := listen(s.ports)
	if err != nil {
		return err
	}
	stopTasks := s.startTasks()
	s.health.refresh()
	failed, stopPorts := s.startPorts(listeners)

	err = s.watch(ctx, failed)
	s.health.set("stopping")
	drain := time.Duration(0)
	if err == nil {
		s.log.Info("Stopping: unready, and serving until load balancers have noticed", zap.Duration("drain", s.drain))
		drain = s.drain
	}
	time.Sleep(drain - drain/5)
	s.quotas.Stop() // Late in the drain, or Envoy would open its next stream here again and lose that report.
	time.Sleep(drain / 5)
	stopPorts()
	stopTasks()
	s.log.Info("Stopped")
	return err
}

// watch keeps the health up to date until ctx ends or a port fails.
func (s *Server) watch(ctx context.Context, failed <-chan error) error {
	for tick := time.Tick(healthInterval); ; {
		select {
		case <-tick:
			s.health.refresh()
		case err := <-failed:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *Server) startTasks() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, task := range s.tasks {
		running.Go(func() { task(ctx) })
	}
	return func() {
		cancel()
		if !finishes(&running, cleanUpTimeout) {
			s.log.Warn("Gave up waiting for Redis or a metrics server")
		}
	}
}

// startPorts takes a listener for each port. Until stop is called, the channel yields only the error of one that fails.
func (s *Server) startPorts(listeners []net.Listener) (_ <-chan error, stop func()) {
	failed := make(chan error, len(s.ports))
	var servers []portServer
	for i, p := range s.ports {
		server := p.newServer()
		servers = append(servers, server)
		s.log.Info("Listening", zap.String("port", p.name), zap.Stringer("addr", listeners[i].Addr()))
		go func() { failed <- fmt.Errorf("%s port: %w", p.name, server.serve(listeners[i])) }()
	}
	return failed, func() {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		var stops sync.WaitGroup
		for _, server := range servers {
			stops.Go(func() { server.stop(ctx) })
		}
		if !finishes(&stops, finishTimeout) {
			s.log.Warn("Cutting off the calls and streams that are still open")
		}
	}
}

func finishes(group *sync.WaitGroup, within time.Duration) bool {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(within):
		return false
	}
}
