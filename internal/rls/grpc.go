package rls

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"slices"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/reflection"
)

// ServerOptions tune and bound the transport for many small calls.
func ServerOptions() []grpc.ServerOption {
	// A handler keeps its worker while Redis answers, so workers go by calls in flight and not by cores. A call that
	// finds none idle gets a new goroutine, and pays for growing its stack.
	workers := min(256*runtime.GOMAXPROCS(0), 1024)
	return []grpc.ServerOption{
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

// NewServer returns a gRPC server with the service, health and reflection. It must be stopped, served or not.
func NewServer(service *Service, health *Health, options ...grpc.ServerOption) *grpc.Server {
	withCodec := grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(protocodec.Name)})
	server := grpc.NewServer(slices.Concat(ServerOptions(), options, []grpc.ServerOption{withCodec})...)

	description := rlsv3.RateLimitService_ServiceDesc
	description.Methods = []grpc.MethodDesc{{MethodName: "ShouldRateLimit", Handler: service.shouldRateLimit}}
	server.RegisterService(&description, nil)
	healthpb.RegisterHealthServer(server, health.grpc)
	reflection.Register(server)
	return server
}

func (s *Service) shouldRateLimit(_ any, ctx context.Context, _ func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	response, err := s.serve(ctx, streamSource{grpc.ServerTransportStreamFromContext(ctx).(transportStream)})
	return mem.SliceBuffer(response), err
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

func (s streamSource) size() (int, error) {
	var header [5]byte // whether it is compressed, then its length
	if err := s.stream.ReadMessageHeader(header[:]); err != nil {
		return 0, readError(err)
	}
	if header[0] != 0 {
		return 0, errCompressed
	}
	return int(min(binary.BigEndian.Uint32(header[1:]), MaxMessageBytes+1)), nil
}

func (s streamSource) read(size int) ([]byte, error) {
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
	return err
}
