package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/redisbackend"
)

const (
	healthInterval = 100 * time.Millisecond

	// After the drain period, the process exits within the sum of these.
	finishTimeout  = 5 * time.Second // for calls in flight
	cleanUpTimeout = 3 * time.Second // for leaving Redis and sending the last metrics
)

// run serves until ctx ends and the drain period has passed, or a port fails.
func (s *server) run(ctx context.Context) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	ports, err := s.ports()
	if err != nil {
		return err
	}
	listeners, err := listen(ports)
	if err != nil {
		s.stopPorts(ports)
		return err
	}
	stopBackground := s.startBackground()
	s.health.Set(s.problem())
	failed := make(chan error, len(ports))
	for i, p := range ports {
		s.log.Info("Listening", zap.String("port", p.name), zap.Stringer("addr", listeners[i].Addr()))
		go func() { failed <- fmt.Errorf("%s port: %w", p.name, p.serve(listeners[i])) }()
	}

	err = s.supervise(ctx, hangups, failed)
	s.health.Set("stopping")
	if err == nil {
		s.log.Info("Stopping: unready, and serving until load balancers have noticed", zap.Duration("drain", s.settings.Life.Drain))
		time.Sleep(s.settings.Life.Drain)
	}
	s.stopPorts(ports)
	stopBackground()
	s.log.Info("Stopped")
	return err
}

func (s *server) supervise(ctx context.Context, hangups <-chan os.Signal, failed <-chan error) error {
	ticker := time.NewTicker(healthInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.health.Set(s.problem())
		case <-hangups:
			_ = s.reloader.Reload() // It has been reported.
		case err := <-failed:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

// problem says why the service should get no calls, if there is a reason.
func (s *server) problem() string {
	isUp := func(shard redisbackend.ShardState) bool { return shard.Up }
	switch life := s.settings.Life; {
	case !life.StartWithoutRules && !s.hasRules.Load():
		return "waiting for the first rules"
	case life.NeedsDomain && len(s.limiter.Rules().Domains) == 0:
		return "the rules have no domain"
	case life.NeedsRedis && s.redis != nil && !slices.ContainsFunc(s.redis.State().Shards, isUp):
		return "Redis is down"
	default:
		return ""
	}
}

func (s *server) startBackground() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	for _, task := range s.background {
		tasks.Go(func() { task(ctx) })
	}
	return func() {
		cancel()
		if !finishes(&tasks, cleanUpTimeout) {
			s.log.Warn("Gave up waiting for Redis or a metrics server")
		}
	}
}

func (s *server) stopPorts(ports []port) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var stops sync.WaitGroup
	for _, p := range ports {
		stops.Go(func() { p.stop(ctx) })
	}
	if !finishes(&stops, finishTimeout) {
		s.log.Warn("Cutting off the calls and streams that are still open")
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
