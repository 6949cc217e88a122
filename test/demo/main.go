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
	options.Rules = testenv.RepoPath(tb, "examples/rules")
	options.EnvoyConfig = testenv.RepoFile(tb, "envoy/envoy.yaml")
	options.Replicas, options.Envoys = 2, 2
	d := demo{tb: tb, out: out, stack: testenv.StartStack(tb, options)}

	d.say("Envoys     %s and %s, taking requests in turn", d.stack.URL(0), d.stack.URL(1))
	d.say("envoy-rls  %s and %s", d.stack.Replicas[0].GRPCAddr, d.stack.Replicas[1].GRPCAddr)
	d.say("Redis      %s", d.stack.Redis.Addr)

	d.send("alice has 100 a minute, in bursts of 20", 25, "/", "x-user-id", "alice")
	d.send("bob has a bucket of his own", 3, "/", "x-user-id", "bob")
	d.send("the tenant acme has 10 reports a minute", 12, "/reports/7", "x-tenant-id", "acme")
	d.send("an address has 5 logins a minute", 7, "/login")
	d.flood("the Envoys share 20 a second, with no call for a request", "/bulk")

	d.stack.Redis.Kill()
	time.Sleep(engine.RefusalLife) // Until then the replicas may repeat its last refusals.
	d.say("\nRedis is stopped.")
	d.send("the API fails open, even for alice", 5, "/", "x-user-id", "alice")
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

// flood sends 60 requests a second until Envoy has reported once, and a little longer. It prints how many pass in each.
func (d demo) flood(title, path string) {
	const seconds, rate = 9, 60
	_, _ = fmt.Fprintf(d.out, "\nGET %s: %s\n  of %d a second, admitted:", path, title, rate)
	tick := time.NewTicker(time.Second / rate)
	defer tick.Stop()
	for range seconds {
		admitted := 0
		for i := range rate {
			if <-tick.C; testenv.Get(d.tb, d.stack.URL(i)+path).Status == http.StatusOK {
				admitted++
			}
		}
		_, _ = fmt.Fprint(d.out, " ", admitted)
	}
	d.say("\n  Each had the whole limit until their first reports, after 5 s.")
}

// counting reports whether every replica has Redis again: only then does the
// closed domain let a login through. One Envoy asks the replicas in turn.
func (d demo) counting() bool {
	for range d.stack.Replicas {
		response := testenv.Get(d.tb, d.stack.URL(0)+"/login")
		if response.Status != http.StatusOK && response.Header.Get("Retry-After") == "1" {
			return false
		}
	}
	return true
}
