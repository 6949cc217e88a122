package faults

import (
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/internal/loadgen"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

const stall = 300 * time.Millisecond

// startImpatient returns two replicas to which a stall is late, and never down.
func startImpatient(t *testing.T, redisURL string) []*replica {
	var replicas []*replica
	for range 2 {
		replicas = append(replicas, startWith(t, testenv.ServiceOptions{Args: []string{
			"--redis", redisURL, "--redis-timeout", (stall / 3).String(), "--redis-down-after", time.Minute.String(),
		}}))
	}
	awaitCount(replicas, 2)
	return replicas
}

func stalled(t *testing.T, _ scale) string {
	server := redistest.Start(t)
	replicas := startImpatient(t, server.URL)
	var turn atomic.Int64
	clients := map[string]func(r *replica) outcome{
		"a month":  func(r *replica) outcome { return r.charge(100, "month=a") },
		"tokens":   func(r *replica) outcome { return r.charge(50_000, "tokens=a") },
		"cooldown": func(r *replica) outcome { return r.call("login=a") },
		"places":   func(r *replica) outcome { return r.call(fmt.Sprint("places=a,rls.reserve=", turn.Load())) },
	}
	for name, call := range clients {
		testenv.Eventually(t, name+" to be refused by Redis", func() bool {
			return repeat(8, func(int) outcome { return call(replicas[turn.Add(1)%2]) })[refused] == 8
		})
	}
	awaitDelivery(replicas)
	loads := map[string]*traffic{}
	for name, call := range clients {
		loads[name] = startTraffic(t, func() outcome { return call(replicas[turn.Add(1)%2]) })
	}
	server.Freeze()
	time.Sleep(stall)
	for _, load := range loads {
		load.flow()
	}
	server.Thaw()
	var passed, late int
	for name, load := range loads {
		load.flow()
		seen := load.stop()
		assert.Positive(t, seen[failureRefused], name)
		assert.Zero(t, seen[admitted]+seen[failureAdmitted], name)
		passed, late = passed+seen[admitted]+seen[failureAdmitted], late+seen[failureRefused]
	}
	return fmt.Sprintf("A spent quota, a spent budget of tokens, a cooldown and a full cap: %d passed, of %d calls that Redis did not answer", passed, late)
}

// deployment is one way to run Redis.
type deployment struct {
	url     string
	servers []*redistest.Server
	// replace takes the servers away while away runs, and brings their data back.
	replace func(away func())
}

func restarting(url string, servers ...*redistest.Server) deployment {
	return deployment{url: url, servers: servers, replace: func(away func()) {
		for _, server := range servers {
			server.Do("save")
			server.Kill()
		}
		away()
		for _, server := range servers {
			server.Restart()
		}
	}}
}

var deployments = map[string]func(*testing.T) deployment{
	"one primary": func(t *testing.T) deployment {
		server := redistest.Start(t)
		return restarting(server.URL, server)
	},
	"Sentinel": func(t *testing.T) deployment {
		sentinels := redistest.StartSentinels(t, 1)
		return deployment{url: sentinels.URL, servers: []*redistest.Server{sentinels.Primary}, replace: func(away func()) {
			written, _ := strconv.Atoi(sentinels.Primary.Info("master_repl_offset"))
			testenv.Eventually(t, "replication", func() bool {
				copied, _ := strconv.Atoi(sentinels.Replica.Info("master_repl_offset"))
				return copied >= written
			})
			sentinels.KillPrimary()
			away()
		}}
	},
	"Cluster": func(t *testing.T) deployment {
		cluster := redistest.StartCluster(t, 2)
		return restarting(cluster.URL, cluster.Primaries...)
	},
	"Envoy's proxy": func(t *testing.T) deployment {
		proxy := redistest.StartEnvoyProxy(t)
		return restarting(proxy.URL, proxy.Shards...)
	},
	"twemproxy": func(t *testing.T) deployment {
		proxy := redistest.StartTwemproxy(t)
		return restarting(proxy.URL, proxy.Shards...)
	},
}

func counted(t *testing.T, _ scale) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(deployments)) {
		t.Run(name, func(t *testing.T) { lines = append(lines, name+" "+countedOn(t, deployments[name](t))) })
	}
	return "Admitted, in Redis afterwards, and what that one got: " + strings.Join(lines, "; ")
}

func countedOn(t *testing.T, d deployment) string {
	const customers, left = 300, 100
	replicas := startImpatient(t, d.url)
	var passed [customers]atomic.Int64
	var turn atomic.Int64
	call := func() outcome {
		n := turn.Add(1)
		customer := n / 4 % customers * (n / 2 % 2) // Half are the first customer's.
		o := replicas[n%2].call(fmt.Sprint("month=", customer))
		if o == admitted || o == failureAdmitted {
			passed[customer].Add(1)
		}
		return o
	}
	usage := func(r *replica, customer int) (used int64) {
		look := request(fmt.Sprint("month=", customer))
		look.Descriptors[0].HitsAddend = wrapperspb.UInt64(0)
		r.Await("Redis to answer", func() bool {
			response, err := r.send(look)
			used = 1000 - int64(response.GetStatuses()[0].GetLimitRemaining())
			return outcomeOf(response, err) == admitted || outcomeOf(response, err) == refused
		})
		return used
	}
	for customer := range 30 { // So every server has the script. One without would not run a batch whose reply is then lost.
		usage(replicas[0], 1+customer)
	}
	require.Contains(t, []outcome{admitted, failureAdmitted}, replicas[0].charge(1000-left, "month=0"))
	for _, r := range replicas {
		r.Await("the first customer's usage", func() bool { return usage(r, 0) == 1000-left })
	}

	for _, server := range d.servers {
		server.Freeze()
	}
	seen := repeat(300, func(int) outcome { return call() })
	for _, server := range d.servers {
		server.Thaw()
	}
	awaitDelivery(replicas)
	assert.Zero(t, seen[admitted])
	d.replace(func() {
		repeat(20, func(n int) outcome { return replicas[n%2].call(fmt.Sprint("closed=", n)) }) // One of these may be in doubt.
		repeat(1000, func(int) outcome { return call() })
	})
	for customer := range 20 {
		usage(replicas[customer%2], customer)
	}
	repeat(600, func(int) outcome { return call() })
	awaitDelivery(replicas)

	var all, stored int64
	for customer := range customers {
		all += passed[customer].Load()
		stored += usage(replicas[0], customer)
	}
	stored -= 1000 - left
	assert.Equal(t, all, stored)
	assert.InDelta(t, left, passed[0].Load(), 2)
	return fmt.Sprintf("%d, %d and %d", all, stored, passed[0].Load())
}

func exported(t *testing.T, s scale) string {
	customers := int(5000 * s.load)
	stack := testenv.StartStack(t, testenv.StackOptions{
		Rules: testenv.TempFile(t, "rules.yaml", `{domain: saas, failure_mode: local, descriptors: [
  {key: customer, table: customers, rate_limit: {name: year, algorithm: fixed_window, requests_per_unit: 100000, unit: year}}]}`),
		Replicas: 2, Envoys: 2, EnvoyConfig: testenv.RepoFile(t, "examples/customers/envoy.yaml"),
	})
	var replicas []*replica
	for _, service := range stack.Replicas {
		replicas = append(replicas, &replica{Service: service, t: t})
	}
	rows := "value\n"
	for n := range customers {
		rows += fmt.Sprintf("c%d\n", n)
	}
	replicas[0].command("table", "sync", "customers", testenv.TempFile(t, "customers.csv", rows))
	replicas[1].AwaitOutput(fmt.Sprintf(`"rows": %d`, customers))

	var turn atomic.Int64
	drive := func(length time.Duration) {
		load := startTraffic(t, func() outcome {
			n := int(turn.Add(1))
			response, err := testenv.Fetch(http.MethodGet, stack.URL(n), "x-customer", fmt.Sprint("c", n*7%customers))
			assert.NoError(t, err)
			return outcome(http.StatusText(response.Status))
		})
		time.Sleep(length)
		load.flow()
		assert.Equal(t, []outcome{"OK"}, slices.Collect(maps.Keys(load.stop())))
	}
	drive(s.outage / 2)
	client := redis.NewClient(&redis.Options{Addr: stack.Redis.Addr})
	require.NoError(t, errors.Join(client.Save(t.Context()).Err(), client.Close()))
	stack.Redis.Kill()
	drive(time.Duration(float64(time.Minute) * s.load * s.load))
	stack.Redis.Restart()
	drive(s.outage / 2)
	awaitDelivery(replicas)

	logged := map[string]int{}
	testenv.Eventually(t, "the access logs", func() bool {
		clear(logged)
		lines := regexp.MustCompile(`(?m)^200 (c\d+) `).FindAllStringSubmatch(stack.Envoys[0].Output()+stack.Envoys[1].Output(), -1)
		for _, line := range lines {
			logged[line[1]]++
		}
		return len(lines) == int(turn.Load())
	})
	records, err := csv.NewReader(strings.NewReader(replicas[1].command("usage", "saas", "customer=@customers", "--csv"))).ReadAll()
	require.NoError(t, err)
	export, total := map[string]int{}, 0
	for _, record := range records[1:] {
		used, _ := strconv.Atoi(record[slices.Index(records[0], "used")])
		if used > 0 {
			export[regexp.MustCompile(`c\d+`).FindString(strings.Join(record, " "))] = used
		}
		total += used
	}
	assert.Equal(t, logged, export)
	return fmt.Sprintf("%d requests in the access logs, and %d in the export; equal for each customer", turn.Load(), total)
}

// manyCounters gives each counter a last state, a share and a parcel. More time would add nothing: one window is one parcel, and
// parcels that no longer count are dropped.
func manyCounters(t *testing.T, s scale) string {
	counters := int64(150_000 * s.load * s.load)
	server := redistest.Start(t)
	r := start(t, server.URL, redisconn.DefaultTimeout)
	sweep := func() {
		_, err := loadgen.Run(t.Context(), loadgen.Config{
			Addrs: []string{r.GRPCAddr}, Connections: 1, InFlight: 32, Calls: 3 * counters, Timeout: time.Minute,
			Request: loadgen.Request{Domain: domain, Keys: counters, Descriptors: []loadgen.Descriptor{{{Key: "tokens", Value: loadgen.KeyNumber}}}},
		})
		assert.NoError(t, err)
	}
	sweep()
	var waiting float64
	restarting("", server).replace(func() {
		sweep()
		waiting = r.metric(`envoy_rls_ledger_waiting{kind="counter"}`)
	})
	took := timeOf(func() { awaitDelivery([]*replica{r}) })
	assert.Greater(t, waiting, 0.9*float64(counters))
	assert.Zero(t, r.metric(`envoy_rls_ledger_dropped_total{kind="counter"}`))
	assert.Less(t, r.peakMiB(), float64(chartMiB))
	return fmt.Sprintf("Peak memory %.0f MiB; the usage of %.0f counters delivered in %.1f s, and none dropped", r.peakMiB(), waiting, took.Seconds())
}

func TestAReplicaThatIsToldToStopDeliversFirst(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	replicas := startImpatient(t, server.URL)
	server.Freeze()
	seen := repeat(200, func(int) outcome { return replicas[0].call("month=a") })
	require.Equal(t, tally{failureAdmitted: 200}, seen)
	replicas[0].Freeze() // So that it cannot deliver before it is told.
	server.Thaw()
	replicas[0].Signal(syscall.SIGTERM)
	replicas[0].Thaw()
	assert.Zero(t, replicas[0].Wait())
	assert.Regexp(t, `\s200\s+1000\s`, replicas[1].command("usage", domain, "month=a"))
}
