package rls

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"

	"envoy-rls/internal/limits"
)

// Translator lets another of Envoy's APIs ask about a request. Its calls are then read, bounded, decided and held as this
// one's are.
type Translator interface {
	// Decode returns the request that a message asks about, with its attributes appended to room. They may be slices of the
	// message. Its error is one from [Rejection].
	Decode(message []byte, rules *limits.RuleSet, room []limits.Entry) (Question, error)
	// Encode returns the API's reply for an encoded RateLimitResponse.
	Encode(response []byte) []byte
}

// Question is a request of whose end nothing will be heard.
type Question struct {
	Domain     string // if it is empty, there is nothing to limit
	Attributes []limits.Entry
}

// Rejection returns an error for a call that cannot be decided. The reason is for [Options.Rejected].
func Rejection(reason, message string) error {
	return &rejection{reason, codes.InvalidArgument, message}
}

// Handler serves a gRPC method through a translator. The server must have been made with [ServerOptions], and its unary
// interceptors do not run.
func (s *Service) Handler(t Translator) grpc.MethodHandler {
	read := func(message []byte, e *exchange) ([]byte, error) {
		if !s.HasRules() {
			return nil, errNoRules
		}
		q, err := t.Decode(message, s.Engine.Rules(), e.attributes[:0])
		if err != nil {
			return nil, err
		}
		if q.Domain == "" {
			return appendNumber(nil, responseCode, code(false)), nil
		}
		e.attributes = q.Attributes
		e.Call = limits.Call{Domain: q.Domain, Descriptors: append(e.Descriptors[:0], limits.Descriptor{Entries: q.Attributes, Form: limits.Unfollowed})}
		return nil, nil
	}
	return func(_ any, ctx context.Context, _ func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		response, err := s.serveBy(ctx, sourceOf(ctx), read)
		if err != nil {
			return nil, err
		}
		return mem.SliceBuffer(t.Encode(response)), nil
	}
}
