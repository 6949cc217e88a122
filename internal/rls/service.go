// Package rls is Envoy's RateLimitService v3, over gRPC and as JSON over HTTP: it turns a request into a [limits.Call]
// and a [engine.Verdict] into a response. It decides nothing about limits, and knows no backend, rule file or metric.
package rls

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/feed"
	"envoy-rls/internal/limits"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Options are the parts of a [Service].
type Options struct {
	Engine   *engine.Engine
	HasRules func() bool         // false until the first rules are in force
	Rejected func(reason string) // hears of each call that does not reach a verdict
	Noticed  func(feed.Notice)   // hears of each call that lacks something that a domain's list needs
	Logger   *zap.Logger

	Shadow         bool         // no call is refused, as in [engine.Options]
	LimitHeaders   *HeaderNames // if set, every response has envoyproxy/ratelimit's three headers under these names
	RequestHeaders *HeaderNames // if set, Envoy adds the same three to the request that it sends upstream
	UnitHeaders    bool         // every response has an amount and a remainder for each period
	EchoMetadata   bool         // dynamic metadata repeats the call, and holds that of the rules it passed
}

// Service answers calls.
type Service struct {
	Options
	exchanges sync.Pool
	uploads   uploads
	feeds     feed.PerList[*feed.Feed]
	deciding  atomic.Int64 // calls in the engine
}

// NewService returns a service, to be served by [Service.Register] and [Service.ServeHTTP].
func NewService(options Options) *Service {
	return &Service{
		Options:   options,
		exchanges: sync.Pool{New: func() any { return new(exchange) }},
		feeds:     feed.PerList[*feed.Feed]{Make: feed.New},
	}
}

// exchange is the reusable memory of one call.
type exchange struct {
	request
	attributes []limits.Entry // of a request for a list
	scratch    []byte
}

// answer is what to reply, and when.
type answer struct {
	response []byte // an encoded RateLimitResponse
	hold     time.Duration
	receipt  engine.Receipt
}

// source yields an encoded RateLimitRequest.
type source interface {
	// read returns a message that is the caller's to keep. A large one comes with its part of the budget.
	read(ctx context.Context, budget *uploads) ([]byte, *upload, error)
}

// reading is how an API's message becomes a call, in e. It returns the response if that needs no verdict.
type reading func(message []byte, e *exchange) (response []byte, err error)

// serve returns the encoded response to the RateLimitRequest in from, or a gRPC status.
func (s *Service) serve(ctx context.Context, from source) (response []byte, err error) {
	return s.serveBy(ctx, from, s.readRequest)
}

func (s *Service) serveBy(ctx context.Context, from source, read reading) (response []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.Logger.Error("A call panicked", zap.Any("cause", cause), zap.Stack("stack"))
			response, err = s.reject(errPanic)
		}
	}()
	a, err := s.receive(ctx, from, read)
	if err != nil {
		return s.reject(err)
	}
	if a.hold > 0 {
		hold(ctx, a.hold)
	}
	if len(a.receipt) > 0 && ctx.Err() != nil {
		s.Engine.Cancel(a.receipt, time.Now())
	}
	return a.response, nil
}

func (s *Service) receive(ctx context.Context, from source, read reading) (answer, error) {
	message, large, err := from.read(ctx, &s.uploads)
	if err != nil {
		return answer{}, err
	}
	defer s.uploads.release(large)
	e := s.exchanges.Get().(*exchange)
	a, err := s.decide(ctx, message, read, e)
	if len(message) <= pooledMessage && cap(e.scratch) <= pooledMessage {
		s.exchanges.Put(e)
	}
	return a, err
}

func (s *Service) readRequest(message []byte, e *exchange) ([]byte, error) {
	if err := e.decode(message); err != nil {
		return nil, err
	}
	switch {
	case e.Domain == "":
		return nil, errNoDomain
	case len(e.Descriptors) == 0:
		return nil, errNoDescriptors
	case !s.HasRules():
		return nil, errNoRules
	default:
		return s.readFeed(e)
	}
}

func (s *Service) decide(ctx context.Context, message []byte, read reading, e *exchange) (answer, error) {
	start := time.Now()
	if response, err := read(message, e); err != nil || response != nil {
		return answer{response: response}, err
	}
	deadline, timed := ctx.Deadline()
	if timed {
		e.Timeout = deadline.Sub(start)
	}
	if timed && e.Timeout <= 0 || ctx.Err() != nil {
		if !s.Engine.Settles(&e.Call) {
			return answer{}, errAbandoned
		}
		e.Timeout = 0
	}
	defer s.deciding.Add(-1)
	if s.deciding.Add(1) > maxDeciding {
		return answer{}, errOverloaded
	}

	e.Caller = ctx
	verdict := s.Engine.Decide(&e.Call, start)
	defer verdict.Release()
	receipt := verdict.Receipt()
	handsBack := len(receipt) > 0 && e.Descriptors[0].Form == limits.Request
	if verdict.Code == engine.Unavailable {
		if handsBack { // An error carries no receipt.
			s.Engine.Cancel(receipt, time.Now())
		}
		return answer{}, errUnavailable
	}
	e.scratch = s.appendResponse(e.scratch[:0], &e.Call, verdict)
	if handsBack {
		e.scratch = appendReceipt(e.scratch, verdict.Domain, receipt)
	}
	return answer{response: append([]byte(nil), e.scratch...), hold: verdict.Hold, receipt: receipt}, nil
}

// reject turns the reason for not answering a call into the reply.
func (s *Service) reject(err error) ([]byte, error) {
	var r *rejection
	if !errors.As(err, &r) {
		return nil, err
	}
	s.Rejected(r.reason)
	if r.code == codes.OK {
		return appendPastBound(nil, r, s.Shadow), nil
	}
	return nil, status.Error(r.code, r.message)
}

var errUnavailable = status.Error(codes.Unavailable, "Redis is down, and the limit's failure_mode is error")

// hold delays a reply, but not so long that the caller would give up on it and let the request through unpaced.
func hold(ctx context.Context, wait time.Duration) {
	select {
	case <-time.After(within(ctx, wait, 0.9)):
	case <-ctx.Done():
	}
}

// within cuts a wait to a share of the time that is left until the deadline.
func within(ctx context.Context, wait time.Duration, share float64) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(wait, time.Duration(share*float64(time.Until(deadline))))
	}
	return wait
}
