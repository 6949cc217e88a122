package redistest

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"envoy-rls/internal/testenv"
)

// Relay passes TCP connections on to a server, and can lose a reply on the way back.
type Relay struct {
	Addr string
	Port int

	target  atomic.Pointer[string]
	trigger atomic.Pointer[[]byte]
}

// StartRelay relays to the server at target.
func StartRelay(tb testenv.TB, target string) *Relay {
	tb.Helper()
	listener, err := net.Listen("tcp", testenv.FreeAddr(tb))
	if err != nil {
		tb.Fatalf("%v", err)
	}
	r := &Relay{Addr: listener.Addr().String(), Port: listener.Addr().(*net.TCPAddr).Port}
	r.Retarget(target)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { r.serve(ctx, client) })
		}
	})
	tb.Cleanup(func() {
		cancel()
		_ = listener.Close()
		running.Wait()
	})
	return r
}

// Retarget sends new connections elsewhere and leaves those that are open, as a change of DNS does.
func (r *Relay) Retarget(target string) { r.target.Store(&target) }

// LoseReply lets the next request that holds text reach the server, and closes its connection when the reply comes.
func (r *Relay) LoseReply(text string) { r.trigger.Store(new([]byte(text))) }

// Lost reports whether the request that LoseReply waits for has come.
func (r *Relay) Lost() bool { return r.trigger.Load() == nil }

func (r *Relay) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", *r.target.Load())
	if err != nil {
		return
	}
	hangUp := func() { _, _ = client.Close(), server.Close() }
	defer context.AfterFunc(ctx, hangUp)()

	var doomed atomic.Bool
	var replies sync.WaitGroup
	replies.Go(func() {
		defer hangUp()
		pipe(client, server, func([]byte) bool { return !doomed.Load() })
	})
	pipe(server, client, func(request []byte) bool {
		if text := r.trigger.Load(); text != nil && bytes.Contains(request, *text) && r.trigger.CompareAndSwap(text, nil) {
			doomed.Store(true)
		}
		return true
	})
	hangUp()
	replies.Wait()
}

// pipe copies until either end fails or pass is false.
func pipe(to io.Writer, from io.Reader, pass func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
