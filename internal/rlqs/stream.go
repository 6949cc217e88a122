package rlqs

import (
	"context"
	"errors"
	"io"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"envoy-rls/internal/grpcstream"
)

var (
	errStreams    = status.Errorf(codes.ResourceExhausted, "a replica may have %d quota streams", MaxStreams)
	errNoRules    = status.Error(codes.Unavailable, "no rules have been loaded yet")
	errStopping   = status.Error(codes.Unavailable, "this replica is stopping")
	errCompressed = status.Error(codes.Unimplemented, "compressed reports are not supported")
	errNoDomain   = status.Error(codes.InvalidArgument, "the first report must start with a domain")
	errNewDomain  = status.Error(codes.InvalidArgument, "all reports on a stream must have the same domain")
	errPanic      = status.Error(codes.Internal, "internal error; see the service's log")
)

// stream is the reading side of one proxy's stream. It has a goroutine of its own, so that assignments can be sent, and
// the stream ended, while it waits for a report.
type stream struct {
	*Service
	proxy   *proxy
	reports *reports
	domain  string
	direct  chan []action // answers for buckets that the book does not keep
}

// serve is the sending side of a stream.
func (s *Service) serve(_ any, server grpc.ServerStream) error {
	if !s.options.HasRules() {
		return errNoRules
	}
	p := s.book.open()
	if p == nil {
		s.degraded(tooManyStreams)
		return errStreams
	}
	defer s.book.close(p)
	ctx, cancel := context.WithCancel(server.Context())
	defer cancel()
	in := &stream{Service: s, proxy: p, direct: make(chan []action), reports: newReports(grpcstream.Of(ctx))}
	ended := make(chan error, 1)
	go func() { ended <- in.read(ctx) }()

	send := func(actions []action) error {
		if len(actions) == 0 {
			return nil
		}
		return server.SendMsg(mem.SliceBuffer(encodeResponse(actions)))
	}
	for {
		var err error
		select {
		case <-p.mail:
			err = send(s.book.collect(p))
		case actions := <-in.direct:
			err = send(actions)
		case err := <-ended:
			if errors.Is(err, io.EOF) {
				return send(s.book.collect(p))
			}
			return err
		case <-s.stopping:
			return errStopping
		}
		if err != nil {
			return err
		}
	}
}

// read takes in reports until the stream ends, and returns why it did.
func (s *stream) read(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.options.Logger.Error("A quota stream panicked", zap.Any("cause", cause), zap.Stack("stack"))
			err = errPanic
		}
	}()
	for err == nil {
		if err = s.reports.nextMessage(); err == nil {
			err = s.readMessage(ctx)
		}
	}
	if errors.Is(err, errMalformed) && ctx.Err() == nil {
		s.degraded(malformed)
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return err
}

func (s *stream) readMessage(ctx context.Context) error {
	var direct []action
	size := 0
	for s.reports.position() < s.reports.size() {
		actions, err := s.readField()
		if err != nil {
			return err
		}
		for _, a := range actions {
			direct, size = append(direct, a), size+len(a.id)
		}
		if len(direct) > 0 && (size > responseBytes || s.reports.position() == s.reports.size()) {
			select {
			case s.direct <- direct:
				direct, size = nil, 0
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	signal(s.proxy.mail)
	return nil
}

func (s *stream) readField() (direct []action, err error) {
	f, tooLarge, err := s.reports.nextField()
	switch {
	case err != nil:
		return nil, err
	case f.number == reportsDomain && s.domain == "":
		s.domain = string(f.bytes)
		return nil, nil
	case f.number == reportsDomain && len(f.bytes) > 0 && s.domain != string(f.bytes):
		return nil, errNewDomain
	case f.number != reportsUsage:
		return nil, nil
	case s.domain == "":
		return nil, errNoDomain
	}
	u, err := decodeUsage(f.bytes)
	switch {
	case tooLarge, errors.Is(err, errEntries):
		s.degraded(bucketTooLarge)
		return nil, nil
	case err != nil:
		return nil, err
	case len(u.entries) == 0:
		return nil, nil
	case u.deaf:
		s.degraded(invalidText)
	}
	u.excess = s.reports.position() > MaxMessageBytes
	return s.book.report(s.proxy, s.domain, u, time.Now()), nil
}
