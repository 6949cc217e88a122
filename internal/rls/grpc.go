package rls

import (
	"context"
	"runtime"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"envoy-rls/internal/grpcstream"
)

// ServerOptions are what the service needs of its gRPC server: a transport that is tuned and bounded for many small
// calls, and a codec that sends an encoded response as it is. Services with generated messages work beside it.
func ServerOptions() []grpc.ServerOption {
	// A handler keeps its worker while Redis answers, so workers go by calls in flight and not by cores. A call that
	// finds none idle gets a new goroutine, and pays for growing its stack. Half as many would save a quiet service a
	// little, and lose it a fifth of its calls in a flood.
	workers := min(256*runtime.GOMAXPROCS(0), 1024)
	return []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(protocodec.Name)}),
		grpc.NumStreamWorkers(uint32(workers)),
		grpc.MaxConcurrentStreams(MaxStreams),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.ConnectionTimeout(10 * time.Second),
		// Static windows save the pings with which gRPC estimates bandwidth.
		grpc.StaticStreamWindowSize(smallMessage),
		grpc.StaticConnWindowSize(4 << 20),
		// By default gRPC drops a client that pings more than once in five minutes, as Envoy's keepalive may.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Nanosecond, PermitWithoutStream: true}),
	}
}

// ServiceName is the name under which [Service.Register] registers, and so one that health checks may ask for.
var ServiceName = rlsv3.RateLimitService_ServiceDesc.ServiceName

// Register adds the service to a gRPC server, which must have been made with [ServerOptions].
//
// The server's unary interceptors run around each call. They differ from usual in one way: the request that they are
// given is nil, and one that they pass on is ignored. The message is read only once the last of them has called its
// handler, which it may do once, because only the service can read it within the bounds on memory, and because a
// generated message cannot hold all that Envoy sends. An interceptor has the method, the peer and the metadata to go by.
//
// It may change the context, whose deadline then bounds the decision. The reply is a [*rlsv3.RateLimitResponse], which
// it may read, change or replace. It may also answer without calling the handler, and then nothing is spent or counted.
// Unless failure_mode_deny is set, Envoy lets a request through after an error: to stop one, reply OVER_LIMIT.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	description := rlsv3.RateLimitService_ServiceDesc
	description.Methods = []grpc.MethodDesc{{MethodName: "ShouldRateLimit", Handler: s.shouldRateLimit}}
	server.RegisterService(&description, nil)
}

func (s *Service) shouldRateLimit(_ any, ctx context.Context, _ func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
	from := sourceOf(ctx) // An interceptor may pass on a context without the stream.
	if interceptor == nil {
		encoded, err := s.serve(ctx, from)
		return mem.SliceBuffer(encoded), err
	}
	info := &grpc.UnaryServerInfo{Server: s, FullMethod: rlsv3.RateLimitService_ShouldRateLimit_FullMethodName}
	return interceptor(ctx, nil, info, func(ctx context.Context, _ any) (any, error) {
		encoded, err := s.serve(ctx, from)
		if err != nil {
			return nil, err
		}
		response := new(rlsv3.RateLimitResponse)
		return response, proto.Unmarshal(encoded, response)
	})
}

// codec passes on a response that is already encoded, and leaves other messages to protobuf.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	if encoded, ok := message.(mem.Buffer); ok {
		return mem.BufferSlice{encoded}, nil
	}
	return c.CodecV2.Marshal(message)
}

// streamSource is a gRPC call's one message.
type streamSource struct{ stream grpcstream.Stream }

func sourceOf(ctx context.Context) streamSource { return streamSource{grpcstream.Of(ctx)} }

func (s streamSource) read(ctx context.Context, budget *uploads) ([]byte, *upload, error) {
	message, err := grpcstream.Next(s.stream)
	switch {
	case err != nil:
		return nil, nil, readError(err)
	case message.Size > MaxMessageBytes:
		return nil, nil, errMessageSize
	case message.Compressed:
		return inflate(ctx, budget, new(message))
	}
	return budget.read(ctx, 1, func() ([]byte, bool, error) {
		piece, err := message.Take(smallMessage)
		if err != nil {
			return nil, false, readError(err)
		}
		return piece, message.Left == 0, nil
	})
}

// readError tells a caller who has left from a message that is cut short or broken.
func readError(err error) error {
	if _, left := status.FromError(err); left {
		return errAbandoned
	}
	return errMalformed
}
