package loadgen

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"envoy-rls/internal/certs"
)

// HTTP/2's constants and initial values (RFC 9113).
const (
	frameHeaderLen   = 9
	maxFrameSize     = 1 << 14
	initialWindow    = 1<<16 - 1
	initialTableSize = 4096
	maxStreamID      = 1<<31 - 1
)

const (
	streamWindow = 1 << 20 // never replenished, so also the largest answer
	connWindow   = 1 << 24
	bufferSize   = 1 << 16
	dialTimeout  = 5 * time.Second
	shortestWait = 50 * time.Microsecond // a read whose deadline has passed does not look at the socket
)

// owner hears what became of each call that it started on a conn.
type owner interface {
	ended(c call, now time.Duration, o outcome)
	notBegun(c call) // the server vouches that it did nothing with c
}

type stream struct {
	call     call
	response response
}

// conn is a client's side of one HTTP/2 connection, for use by one goroutine.
//
// Frames are written to memory, which cannot fail, and leave together in exchange.
type conn struct {
	socket  net.Conn
	in      *bufio.Reader
	out     bytes.Buffer
	framer  *http2.Framer
	owner   owner
	timeout time.Duration

	fields  []hpack.HeaderField // the headers of every request
	encoder *hpack.Encoder
	block   bytes.Buffer // fields, as last encoded
	decoder *hpack.Decoder
	// headersFor receives the header block being decoded, and is nil if its stream has gone.
	headersFor      *stream
	headersEndsCall bool

	streams          map[uint32]*stream
	spare            []*stream
	oldestID, nextID uint32
	draining         bool // no new stream may start

	settled          bool // the server's SETTINGS have arrived
	maxStreams       uint32
	peerStreamWindow int
	sendWindow       int
	unacknowledged   uint32 // DATA bytes received since the last WINDOW_UPDATE
}

func dial(ctx context.Context, addr, method string, tlsFor func(host string) *tls.Config, timeout time.Duration, o owner) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	network, target, authority, scheme := "tcp", addr, addr, "http"
	if path, ok := strings.CutPrefix(addr, "unix:"); ok {
		network, target, authority = "unix", path, "localhost"
	}
	connect := new(net.Dialer).DialContext
	if tlsFor != nil {
		dialer := tls.Dialer{Config: tlsFor(certs.HostOf(addr))}
		dialer.Config.NextProtos = []string{http2.NextProtoTLS}
		connect, scheme = dialer.DialContext, "https"
	}
	socket, err := connect(ctx, network, target)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", addr, err)
	}
	c := newConn(socket, requestHeaders(scheme, authority, method, timeout), timeout, o)
	if err := c.handshake(ctx); err != nil {
		c.close()
		return nil, fmt.Errorf("%s does not answer as gRPC over %s: %w", addr, scheme, err)
	}
	return c, nil
}

func requestHeaders(scheme, authority, method string, timeout time.Duration) []hpack.HeaderField {
	return []hpack.HeaderField{
		{Name: ":method", Value: "POST"},
		{Name: ":scheme", Value: scheme},
		{Name: ":path", Value: method},
		{Name: ":authority", Value: authority},
		{Name: "content-type", Value: "application/grpc"},
		{Name: "te", Value: "trailers"},
		{Name: "grpc-timeout", Value: grpcTimeout(timeout)},
	}
}

// grpcTimeout picks the finest unit in which d has the eight digits that gRPC allows.
func grpcTimeout(d time.Duration) string {
	const limit = 100_000_000
	switch {
	case d < limit*time.Microsecond:
		return fmt.Sprintf("%du", max(d.Microseconds(), 1))
	case d < limit*time.Second:
		return fmt.Sprintf("%dS", d/time.Second)
	default:
		return fmt.Sprintf("%dH", d/time.Hour)
	}
}

func newConn(socket net.Conn, fields []hpack.HeaderField, timeout time.Duration, o owner) *conn {
	c := &conn{
		socket: socket, in: bufio.NewReaderSize(socket, bufferSize), owner: o, timeout: timeout, fields: fields,
		streams: map[uint32]*stream{}, oldestID: 1, nextID: 1,
		maxStreams: math.MaxUint32, peerStreamWindow: initialWindow, sendWindow: initialWindow,
	}
	c.framer = http2.NewFramer(&c.out, c.in)
	c.framer.SetReuseFrames()
	c.encoder = hpack.NewEncoder(&c.block)
	c.decoder = hpack.NewDecoder(initialTableSize, func(f hpack.HeaderField) {
		if c.headersFor != nil {
			c.headersFor.response.header(f)
		}
	})
	c.decoder.SetMaxStringLength(streamWindow)
	return c
}

func (c *conn) handshake(ctx context.Context) error {
	c.out.WriteString(http2.ClientPreface)
	_ = c.framer.WriteSettings(
		http2.Setting{ID: http2.SettingEnablePush, Val: 0},
		http2.Setting{ID: http2.SettingInitialWindowSize, Val: streamWindow},
	)
	_ = c.framer.WriteWindowUpdate(0, connWindow-initialWindow)
	for !c.settled {
		if err := errors.Join(ctx.Err(), c.exchange(time.Now().Add(longestWait))); err != nil {
			return err
		}
		if err := c.handleFrames(0); err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) close() { _ = c.socket.Close() }

func (c *conn) inFlight() int { return len(c.streams) }

// accepts reports whether the server's limits leave room for a whole request of this size.
func (c *conn) accepts(size int) bool {
	return !c.draining && uint32(len(c.streams)) < c.maxStreams && size <= min(c.sendWindow, c.peerStreamWindow)
}

// start queues a request for which accepts has found room.
func (c *conn) start(call call, message []byte) {
	id := c.nextID
	c.nextID += 2
	c.draining = c.nextID > maxStreamID

	var s *stream
	if last := len(c.spare) - 1; last >= 0 {
		s, c.spare = c.spare[last], c.spare[:last]
	} else {
		s = new(stream)
	}
	*s = stream{call: call, response: response{body: s.response.body[:0]}}
	c.streams[id] = s

	_ = c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: c.headerBlock(), EndHeaders: true})
	_ = c.framer.WriteData(id, true, message)
	c.sendWindow -= len(message)
}

// headerBlock encodes the request's headers until each is a one-byte index. Such a block leaves HPACK's table as it
// is, so it can be sent again and again.
func (c *conn) headerBlock() []byte {
	if c.block.Len() != len(c.fields) {
		c.block.Reset()
		for _, f := range c.fields {
			_ = c.encoder.WriteField(f)
		}
	}
	return c.block.Bytes()
}

// exchange sends what is queued, then waits until more bytes have arrived or the instant has come.
func (c *conn) exchange(until time.Time) error {
	if c.out.Len() > 0 {
		if err := c.socket.SetWriteDeadline(until.Add(max(c.timeout, time.Second))); err != nil {
			return err
		}
		if _, err := c.out.WriteTo(c.socket); err != nil {
			return err
		}
	}
	if soonest := time.Now().Add(shortestWait); until.Before(soonest) {
		until = soonest
	}
	if err := c.socket.SetReadDeadline(until); err != nil {
		return err
	}
	if _, err := c.in.Peek(c.in.Buffered() + 1); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return nil
}

// nextExpiry is when the oldest call in flight times out. Streams are numbered in the order in which they left.
func (c *conn) nextExpiry() time.Duration {
	for ; c.oldestID < c.nextID; c.oldestID += 2 {
		if s := c.streams[c.oldestID]; s != nil {
			return s.call.sent + c.timeout
		}
	}
	return math.MaxInt64
}

// expire cancels the calls that have timed out.
func (c *conn) expire(now time.Duration) {
	for c.nextExpiry() <= now {
		_ = c.framer.WriteRSTStream(c.oldestID, http2.ErrCodeCancel)
		c.end(c.oldestID, now, outcome{errorKind: ErrTimeout})
	}
}

// abandon fails every call in flight. None is sent again, as the server may have counted it.
func (c *conn) abandon(now time.Duration, cause error) {
	for id := range c.streams {
		c.end(id, now, outcome{errorKind: ErrConnection, detail: cause.Error()})
	}
}

// end reports the outcome of a stream in flight. An answer after the timeout is one that Envoy would not have seen.
func (c *conn) end(id uint32, now time.Duration, o outcome) {
	call := c.release(id)
	if o.errorKind != ErrConnection && now-call.sent >= c.timeout {
		o = outcome{errorKind: ErrTimeout, detail: "no answer in " + c.timeout.String()}
	}
	c.owner.ended(call, now, o)
}

func (c *conn) release(id uint32) call {
	s := c.streams[id]
	delete(c.streams, id)
	c.spare = append(c.spare, s)
	if c.headersFor == s {
		c.headersFor = nil
	}
	return s.call
}
