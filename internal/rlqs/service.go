// Package rlqs is Envoy's RateLimitQuotaService v3. Each Envoy keeps a stream open, reports on it what it has admitted,
// and is assigned its share of each limit, from which it decides requests itself.
//
// The engine says which counters a bucket draws on and charges them, and package division does the arithmetic. What is
// here is the protocol, and the record of who has been given what. It knows no backend, rule file or metric.
//
// # Dividing
//
// Replicas tell each other once a second, through Redis, what their Envoys were offered. Each then divides the limit by
// max-min fairness: Envoys that want little get it, and the others split the rest evenly. Of 300 a second, Envoys that
// are offered 600, 200 and 20 admit 140, 140 and 20. All ShouldRateLimit calls on the counter count as one more Envoy.
//
// A quiet Envoy is assigned more than it uses, so that it can grow before its next report. What is admitted too much
// becomes a debt. A debt of up to 5 s' worth of the limit is repaid by assigning 2% less. Anything above that is repaid
// within about a minute.
//
// Rules that share a counter may have different amounts. The greatest is then divided, and a bucket with a lesser one
// gets no more than that.
//
// A small limit is handed out in parts. Of 100 a day, a lone Envoy holds 87 or so. If a second one comes, it gets some
// of the rest at once. The first is cut to half, and what it had not used can be handed out after its next report.
//
// A report does not say when its requests came. For a bucket that has a counter alone, they either count from the earliest
// time that had room for them (dating.go), or Envoy's own token bucket keeps the count (loan.go).
//
// Where a bucket has several quota_mode limits to choose from, none is handed out in parts.
//
// Envoy reports every 5 s. Other clients may report at other intervals, up to 10 minutes, and these times then grow to
// match.
//
// # When a replica goes
//
// A replica that stops leaves word of its Envoys, so the others keep their shares free until they have moved. One that
// dies keeps them for 3 s. Either way its parts of small limits come back within 12 s, or about a minute if their
// stream had only just opened. Its part of the debt is forgotten.
//
// # Cost to Redis
//
// Each replica makes one Redis operation a second for each counter that it serves, however many Envoys there are. That
// rises to ten if ShouldRateLimit calls share a short limit. For a small limit it also runs a short script every 5 s,
// and whenever an Envoy needs more. Usage that counts from before its report takes the general script.
//
// Once a second each replica writes what its Envoys want, one of them adds that up, and each reads the total. With 100
// counters that is 0.13 MB a second for 10 replicas and 0.38 for 30 (go test -v ./internal/rlqs -run
// WhatReplicasExchange). A replica without buckets does none of that, but it reads every 5 s while it is refusing
// calls.
package rlqs

import (
	"cmp"
	"context"
	"sync"
	"time"

	rlqsv3 "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/telemetry/sparse"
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
	sparse   sparse.Log

	stopping, stopped chan struct{}
}

// ServiceName is the name under which [Service.Register] registers, and so one that health checks may ask for.
var ServiceName = rlqsv3.RateLimitQuotaService_ServiceDesc.ServiceName

// NewService returns a service, which answers only while [Service.Run] runs.
func NewService(options Options) *Service {
	s := &Service{options: options, stopping: make(chan struct{}), stopped: make(chan struct{})}
	s.sparse = sparse.New(options.Logger)
	s.book = newBook(options.Engine, options.Boards, s.degraded, options.Logger)
	s.exchange = newExchange(options.Boards, s.book, options.Callers, options.Logger)
	return s
}

func (s *Service) degraded(reason string) {
	s.options.Degraded(reason)
	switch reason {
	case invalidText:
		s.sparse().Warn("Envoy reports a quota bucket that is not valid UTF-8. It is counted, but Envoy could not read an assignment " +
			"for it: have the filter's matcher keep such values out of bucket IDs")
	case concurrency:
		s.sparse().Warn("A quota bucket has a concurrency limit, which only Envoy's rate limit filter can enforce")
	default:
		s.sparse().Warn("A quota stream is past a bound, or sends what cannot be read", zap.String("reason", reason))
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
