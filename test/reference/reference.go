// Package reference starts a server the way envoyproxy/ratelimit is deployed: no arguments, settings in the
// environment, rules in a runtime folder. It does not know which program it is starting, so envoy-rls and the
// reference can be run from the same settings.
package reference

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"envoy-rls/internal/testenv"
)

// Server is a running server, all of whose ports are on loopback.
type Server struct {
	*testenv.Process
	GRPCAddr string
}

// Options says how to start a server.
type Options struct {
	Binary string
	Rules  map[string]string // the text of each rule file, by name
	Redis  []string          // host:port of one server, or of each shard of a Cluster
	Env    []string          // further NAME=value, which win; nothing is inherited
}

// Start runs the server and waits until it is healthy.
func Start(tb testenv.TB, o Options) *Server {
	tb.Helper()
	s := &Server{GRPCAddr: testenv.FreeAddr(tb)}
	httpAddr := testenv.FreeAddr(tb)

	cmd := exec.Command(o.Binary)
	cmd.Env = []string{
		"RUNTIME_ROOT=" + writeRules(tb, o.Rules), "RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_WATCH_ROOT=false",
		"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + strings.Join(o.Redis, ","), "USE_STATSD=true",
	}
	if len(o.Redis) > 1 {
		cmd.Env = append(cmd.Env, "REDIS_TYPE=cluster")
	}
	addrs := map[string]string{"": httpAddr, "GRPC_": s.GRPCAddr, "DEBUG_": testenv.FreeAddr(tb), "STATSD_": startStatsSink(tb)}
	for prefix, addr := range addrs {
		host, port, _ := net.SplitHostPort(addr)
		cmd.Env = append(cmd.Env, prefix+"HOST="+host, prefix+"PORT="+port)
	}
	cmd.Env = append(cmd.Env, o.Env...)

	s.Process = testenv.StartCmd(tb, cmd)
	s.AwaitOK("http://" + httpAddr + "/healthcheck")
	s.Await("its gRPC port", func() bool { return testenv.Listening(s.GRPCAddr) })
	return s
}

// startStatsSink returns the address of a StatsD server that discards what it gets. StatsD is the reference's default,
// and the fair way to time it: with no sink switched on, it logs a line for every call.
func startStatsSink(tb testenv.TB) string {
	tb.Helper()
	listener, err := net.Listen("tcp", testenv.FreeAddr(tb))
	if err != nil {
		tb.Fatalf("%v", err)
	}
	tb.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(io.Discard, conn) // ends when the server does
			}()
		}
	}()
	return listener.Addr().String()
}

func writeRules(tb testenv.TB, rules map[string]string) (root string) {
	tb.Helper()
	root = tb.TempDir()
	dir := filepath.Join(root, "ratelimit", "config")
	if err := os.MkdirAll(dir, 0o750); err != nil {
		tb.Fatalf("%v", err)
	}
	for name, text := range rules {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			tb.Fatalf("%v", err)
		}
	}
	return root
}
