// Command demo runs the topology of examples/docker-compose.yaml as processes
// on loopback, sends it traffic, stops Redis, and stops everything at the end.
package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/testenv"
)

func main() {
	os.Exit(testenv.Main(func(tb testenv.TB) {
		play(tb, os.Stdout, testenv.StackOptions{RealTimeouts: true})
	}))
}

type demo struct {
	tb    testenv.TB
	out   io.Writer
	stack *testenv.Stack
}

func play(tb testenv.TB, out io.Writer, options testenv.StackOptions) {
	upstream := testenv.StartEnvoy(tb, testenv.RepoFile(tb, "examples/upstream.yaml"), nil)
	options.Upstream = strings.TrimPrefix(upstream.URL, "http://")
	options.Rules = testenv.RepoPath(tb, "examples/limits")
	options.EnvoyConfig = testenv.RepoFile(tb, "examples/envoy.yaml")
	options.Replicas, options.Envoys = 2, 2
	d := demo{tb: tb, out: out, stack: testenv.StartStack(tb, options)}
	for _, r := range d.stack.Replicas { // A share is a half only once they have heard of each other.
		r.Await("two replicas", func() bool { return strings.Contains(r.Metrics(), "\nenvoy_rls_replicas 2\n") })
	}

	d.say("Envoys     %s and %s, taking requests in turn", d.stack.URL(0), d.stack.URL(1))
	d.say("envoy-rls  %s and %s", d.stack.Replicas[0].GRPCAddr, d.stack.Replicas[1].GRPCAddr)
	d.say("Redis      %s", d.stack.Redis.Addr)

	d.send("alice has 100 a minute, in bursts of 20", 25, "/", "x-user-id", "alice")
	d.send("bob has a bucket of his own", 3, "/", "x-user-id", "bob")
	d.send("the tenant acme has 10 reports a minute", 12, "/reports/7", "x-tenant-id", "acme")
	d.send("an address has 5 logins a minute", 7, "/login")

	d.stack.Redis.Kill()
	time.Sleep(engine.RefusalLife) // Until then the replicas may repeat its last refusals.
	d.say("\nRedis is stopped.")
	d.send("each replica gives carol half of her 20", 25, "/", "x-user-id", "carol")
	d.send("the login fails closed", 5, "/login")

	d.stack.Redis.Restart()
	testenv.Eventually(tb, "the replicas to find Redis", d.counting)
	d.say("\nRedis is back, and empty.")
	d.send("alice is limited again", 25, "/", "x-user-id", "alice")
}

func (d demo) say(format string, args ...any) {
	_, _ = fmt.Fprintf(d.out, format+"\n", args...)
}

// send prints the status of each of n requests, and the headers of the last refusal.
func (d demo) send(title string, n int, path string, headers ...string) {
	var statuses strings.Builder
	var refusal http.Header
	for i := range n {
		response := testenv.Get(d.tb, d.stack.URL(i)+path, headers...)
		fmt.Fprint(&statuses, " ", response.Status)
		if response.Status == http.StatusTooManyRequests {
			refusal = response.Header
		}
	}
	d.say("\nGET %s: %s\n %s", path, title, &statuses)
	for _, name := range []string{"Retry-After", "X-RateLimit-Limit", "X-RateLimit-Remaining"} {
		if value := refusal.Get(name); value != "" {
			d.say("  %s: %s", name, value)
		}
	}
}

// counting reports whether every replica has Redis again: only then does the
// closed limit let a login through. One Envoy asks the replicas in turn.
func (d demo) counting() bool {
	for range d.stack.Replicas {
		response := testenv.Get(d.tb, d.stack.URL(0)+"/login")
		if response.Status != http.StatusOK && response.Header.Get("Retry-After") == "1" {
			return false
		}
	}
	return true
}
