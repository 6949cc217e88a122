// Package rlqs is Envoy's RateLimitQuotaService v3. Each Envoy keeps a stream open, reports on it what it has admitted,
// and is assigned its share of each limit, from which it decides requests itself.
//
// The engine says which counters a bucket draws on and charges them, and package division does the arithmetic. What is
// here is the protocol, and the record of who has been given what. It knows no backend, rule file or metric.
package rlqs

import (
	"cmp"
	"context"
	"sync"
	"time"

	rlqsv3 "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
)

// Options are the parts of a [Service]. All are required.
type Options struct {
	Engine  *engine.Engine
	Callers *Callers // one of the engine's observers
	// Boards returns the board of a name. On those, replicas tell each other what their proxies want and hold.
	Boards   func(name string) board.Board
	HasRules func() bool // false until the first rules are in force
	// Degraded hears, with one of [Reasons], of each stream, message or bucket that is past a bound or cannot be served.
	Degraded func(reason string)
	Logger   *zap.Logger
}

// Service serves the streams of one replica. It is safe for concurrent use.
type Service struct {
	options  Options
	book     *book
	exchange *exchange
	sparse   *zap.Logger // writes each message once a minute

	stopping, stopped chan struct{}
}

// ServiceName is the name under which [Service.Register] registers, and so one that health checks may ask for.
var ServiceName = rlqsv3.RateLimitQuotaService_ServiceDesc.ServiceName

// NewService returns a service, which answers only while [Service.Run] runs.
func NewService(options Options) *Service {
	s := &Service{options: options, stopping: make(chan struct{}), stopped: make(chan struct{})}
	s.sparse = options.Logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, time.Minute, 1, 0)
	}))
	s.book = newBook(options.Engine, options.Boards, s.degraded, options.Logger)
	s.exchange = newExchange(options.Boards, s.book, options.Callers, options.Logger)
	return s
}

func (s *Service) degraded(reason string) {
	s.options.Degraded(reason)
	switch reason {
	case invalidText:
		s.sparse.Warn("Envoy reports a quota bucket that is not valid UTF-8. It is counted, but Envoy could not read an assignment " +
			"for it: have the filter's matcher keep such values out of bucket IDs")
	case concurrency:
		s.sparse.Warn("A quota bucket has a concurrency limit, which only Envoy's rate limit filter can enforce")
	default:
		s.sparse.Warn("A quota stream is past a bound, or sends what cannot be read", zap.String("reason", reason))
	}
}

// Register adds the service to a gRPC server, whose codec must send a [mem.Buffer] as it is.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	description := rlqsv3.RateLimitQuotaService_ServiceDesc
	description.Streams = []grpc.StreamDesc{{StreamName: "StreamRateLimitQuotas", Handler: s.serve, ServerStreams: true, ClientStreams: true}}
	server.RegisterService(&description, nil)
}

// Run charges counters, divides them and keeps in touch with the other replicas, until [Service.Stop] or the end of ctx.
func (s *Service) Run(ctx context.Context) {
	const leastGap = 10 * time.Millisecond // between rounds, so that many new buckets share one
	defer close(s.stopped)
	exchanging, endExchange := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer endExchange()
	tasks.Go(func() { s.exchange.run(exchanging) })
	for {
		next := s.book.round(ctx, time.Now)
		ended := time.Now()
		select {
		case <-time.After(time.Until(cmp.Or(next, ended.Add(idleAfter)))):
		case <-s.book.hurry:
			time.Sleep(leastGap - time.Since(ended))
		case <-s.stopping:
			endExchange()
			tasks.Wait()
			s.finish(ctx, time.Now)
			return
		case <-ctx.Done():
			return
		}
	}
}

// finish charges what was reported, and tells the other replicas which proxies are coming.
func (s *Service) finish(ctx context.Context, clock func() time.Time) {
	s.book.hasten()
	s.book.round(ctx, clock)
	s.exchange.leave(ctx, clock())
}

// Stop ends every stream and refuses new ones. Envoy keeps its assignments, and opens another stream at its next report.
// Stop waits half a second at most for what was reported to be charged. It may be called once.
func (s *Service) Stop() {
	close(s.stopping)
	select {
	case <-s.stopped:
	case <-time.After(500 * time.Millisecond):
	}
}
