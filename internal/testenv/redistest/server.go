// Package redistest starts real Redis deployments on loopback, and breaks them: Sentinel, Cluster, sharding proxies, TLS
// and a network that loses replies. It knows nothing of what the service stores.
package redistest

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"envoy-rls/internal/testenv"
)

// Server is one Redis, with a way to give it commands.
type Server struct {
	*testenv.Redis
	tb testenv.TB
}

// Start is [testenv.StartRedis] for a server that may take part in replication.
func Start(tb testenv.TB, args ...string) *Server {
	tb.Helper()
	return &Server{testenv.StartRedis(tb, append([]string{"--repl-diskless-sync-delay", "0"}, args...)...), tb}
}

// StartTLS starts a server that also listens at the returned address, where it wants TLS and a client certificate
// from ca.
func StartTLS(tb testenv.TB, ca *testenv.CA, args ...string) (server *Server, addr string) {
	tb.Helper()
	cert, port := ca.Issue(), strconv.Itoa(testenv.FreePort(tb))
	return Start(tb, append([]string{
		"--tls-port", port, "--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile, "--tls-ca-cert-file", ca.CertFile,
	}, args...)...), "127.0.0.1:" + port
}

// Do runs a command, and fails the test if it fails.
func (s *Server) Do(args ...any) *redis.Cmd {
	s.tb.Helper()
	return do(s.tb, s.Addr, args...)
}

// Info returns one field of INFO, or "" if there is none of that name.
func (s *Server) Info(field string) string {
	s.tb.Helper()
	_, rest, _ := strings.Cut(text(s.Do("info", "all")), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Calls returns how often the server has run a command.
func (s *Server) Calls(command string) int {
	s.tb.Helper()
	calls, _ := strconv.Atoi(regexp.MustCompile(`\d+`).FindString(s.Info("cmdstat_" + command)))
	return calls
}

// Keys lists the keys that match a pattern.
func (s *Server) Keys(pattern string) []string {
	s.tb.Helper()
	keys, _ := s.Do("keys", pattern).StringSlice()
	return keys
}

// Follow makes the server a replica, and waits until it has the primary's data.
func (s *Server) Follow(primary *Server) {
	s.tb.Helper()
	s.Do("replicaof", "127.0.0.1", primary.Port)
	s.awaitSync()
}

func (s *Server) awaitSync() {
	s.tb.Helper()
	s.Await("a replica to catch up", func() bool { return s.Info("master_link_status") == "up" })
}

// AwaitPromotion waits until the server is a primary.
func (s *Server) AwaitPromotion() {
	s.tb.Helper()
	s.Await("a replica's promotion", func() bool {
		// A poll may fail: Sentinel closes every client's connection as it promotes.
		return strings.Contains(text(try(s.Addr, "info", "replication")), "\nrole:master")
	})
}

func do(tb testenv.TB, addr string, args ...any) *redis.Cmd {
	tb.Helper()
	cmd := try(addr, args...)
	if err := cmd.Err(); err != nil {
		tb.Fatalf("%v on %s: %v", args, addr, err)
	}
	return cmd
}

// try uses a connection of its own, so that it outlives no server and a restart does not trouble it.
func try(addr string, args ...any) *redis.Cmd {
	client := redis.NewClient(&redis.Options{
		Addr: addr, Protocol: 2, DisableIdentity: true, MaxRetries: -1, ReadTimeout: time.Minute, PipelinePoolSize: -1,
	})
	defer client.Close()
	return client.Do(context.Background(), args...)
}

func text(cmd *redis.Cmd) string {
	text, _ := cmd.Text()
	return text
}

func addrs(servers []*Server) []string {
	all := make([]string, len(servers))
	for i, s := range servers {
		all[i] = s.Addr
	}
	return all
}
