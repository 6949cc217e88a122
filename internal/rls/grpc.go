package rls

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// ServerOptions are what the service needs of its gRPC server: a transport that is tuned and bounded for many small
// calls, and a codec that sends an encoded response as it is. Services with generated messages work beside it.
func ServerOptions() []grpc.ServerOption {
	// A handler keeps its worker while Redis answers, so workers go by calls in flight and not by cores. A call that
	// finds none idle gets a new goroutine, and pays for growing its stack.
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

// transportStream is how grpc-go itself reads a message. The usual way in, through a codec, shows a message only once
// all of it is in memory and fails the call if it is too large, so it can neither bound memory nor answer OVER_LIMIT.
// grpc-go does not promise these methods; if a new version changes them, every test of a call fails.
type transportStream interface {
	ReadMessageHeader(header []byte) error
	Read(size int) (mem.BufferSlice, error)
}

type streamSource struct{ stream transportStream }

func sourceOf(ctx context.Context) streamSource {
	return streamSource{grpc.ServerTransportStreamFromContext(ctx).(transportStream)}
}

func (s streamSource) read(ctx context.Context, budget *uploads) ([]byte, *upload, error) {
	size, compressed, err := s.header()
	switch {
	case err != nil:
		return nil, nil, err
	case compressed:
		return inflate(ctx, budget, &messageReader{s, size})
	case size <= smallMessage:
		message, err := s.take(size)
		return message, nil, err
	}
	return budget.read(ctx, 1, func() ([]byte, bool, error) {
		piece, err := s.take(min(size, smallMessage))
		size -= len(piece)
		return piece, size == 0, err
	})
}

func (s streamSource) header() (size int, compressed bool, err error) {
	var header [5]byte // whether it is compressed, then its length
	if err := s.stream.ReadMessageHeader(header[:]); err != nil {
		return 0, false, readError(err)
	}
	length := binary.BigEndian.Uint32(header[1:])
	if length > MaxMessageBytes {
		return 0, false, errMessageSize
	}
	return int(length), header[0] != 0, nil
}

func (s streamSource) take(size int) ([]byte, error) {
	buffers, err := s.stream.Read(size)
	if err != nil {
		return nil, readError(err)
	}
	defer buffers.Free()
	return buffers.Materialize(), nil
}

// readError tells a message that is cut short from a caller who has left.
func readError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errMalformed
	}
	return errAbandoned
}
