package main

import (
	"context"
	"fmt"
	"os"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/prometheus/procfs"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"envoy-rls/internal/loadgen"
	"envoy-rls/internal/rlqs/division"
	"envoy-rls/internal/testenv"
)

const leastWarmUpCalls = 10_000

// rig is one contender set up for one workload, with servers of its own.
type rig struct {
	*result
	tb       testenv.TB
	load     loadgen.Config
	replicas []replica
	store    store
	fresh    storeStats // before the first call
	proxy    *proxy     // only through Envoy
	reporter *reporter  // only for reporting
}

func (b *bench) startRig(tb testenv.TB, w workload, c contender) *rig {
	r := &rig{tb: tb, result: &result{workload: w, contender: c}, load: loadgen.Config{
		Request: w.request(loadgen.KeyNumber), Connections: w.connections, InFlight: w.inFlight, Timeout: b.timeout,
	}}
	if c.kind != empty {
		r.store = startStore(tb, w.shards)
	}
	for range w.replicas {
		replica := b.startReplica(tb, c, w, r.store)
		r.replicas = append(r.replicas, replica)
		r.load.Addrs = append(r.load.Addrs, replica.grpcAddr)
	}
	if w.mode == fixedRate {
		r.load.Rate = b.fixedRate(w)
	}
	switch {
	case w.mode == reporting:
		r.reporter = startReporter(tb, r.load.Addrs[0], w)
	case w.mode == throughEnvoy && w.quota && c.kind == ours:
		r.proxy = startQuotaProxy(tb, r.replicas[0], w)
	case w.mode == throughEnvoy:
		r.proxy = startCallingProxy(tb, r.load.Addrs[0], w, b.timeout)
	}
	if w.rows > 0 {
		r.fillTable()
	}
	r.fresh = r.store.stats(tb)
	return r
}

// warmUp makes every counter, so that all rounds do the same work, and exhausts the key of a flood.
func (r *rig) warmUp() {
	if r.workload.quota {
		r.measure(0)
		return
	}
	load := r.load
	load.InFlight, load.Calls = 32, max(r.workload.keys, leastWarmUpCalls)
	load.Rate = r.workload.rate // A workload with a rate of its own never passes it, or its peak memory would be another load's.
	warm := r.run(load)
	limited := warm.Limit != nil || r.workload.check && r.store.stats(r.tb).keys >= float64(r.workload.keys) // A CheckResponse names no limit.
	if warm.Decided() == 0 || !limited && r.contender.kind != empty {
		r.tb.Fatalf("%s applied no limit in its warm-up: %+v", r.contender, warm)
	}
}

func (r *rig) run(load loadgen.Config) loadgen.Result {
	result, err := loadgen.Run(context.Background(), load)
	must(r.tb, err)
	r.load.Request.FirstKey += result.Calls()
	return result
}

// measure runs one round.
func (r *rig) measure(length time.Duration) round {
	if r.workload.quota {
		length = length.Truncate(division.Interval) + division.Interval
	}
	load := r.load
	load.Duration = length
	hotUser := fmt.Sprint("hot", len(r.rounds))
	if r.workload.mode == counted {
		load.Request = r.workload.request(hotUser)
	}

	scriptsBefore := r.store.stats(r.tb).scriptCalls // outside the CPU readings, since Redis works to answer
	before, start := r.cpuTimes(), time.Now()
	var limited, plain route
	switch {
	case r.proxy != nil:
		limited, plain = r.proxy.run(length)
	case r.reporter != nil:
		limited.Result = r.reporter.run(length)
	default:
		limited.Result = r.run(load)
	}
	after, got := r.cpuTimes(), limited.Result

	s := round{
		throughput: got.Throughput(),
		p50:        micros(got.Latency.P50), p99: micros(got.Latency.P99),
		plainP50: micros(plain.Latency.P50), plainP99: micros(plain.Latency.P99),
		envoyCPU: limited.envoyCPU, plainEnvoyCPU: plain.envoyCPU,
		serviceCPU:  microsEach(after.service-before.service, got.Decided()),
		redisCPU:    microsEach(after.redis-before.redis, got.Decided()),
		driverCPU:   microsEach(after.driver-before.driver, got.Decided()),
		scriptRate:  (r.store.stats(r.tb).scriptCalls - scriptsBefore) / got.Elapsed.Seconds(),
		failureMode: got.FailureMode(), errors: got.Failed() + plain.Failed(),
		miscounted: got.Refused,
	}
	for kind, e := range got.Errors {
		s.errorKinds += fmt.Sprintf("(%d %s: %.100q)", e.Count, kind, e.Example)
	}
	switch {
	case r.workload.mode == flood && r.contender.kind != empty:
		s.miscounted = got.Admitted
	case r.workload.mode == counted:
		used := r.used(hotUser)
		refilled := int64(hotAmount * time.Since(start).Hours() / (365 * 24))
		s.miscounted += max(used-got.Admitted, got.Admitted-refilled-used, 0)
	}
	return s
}

func micros(d time.Duration) float64 { return float64(d.Microseconds()) }

// used asks how much of a user's limit had been spent before this call.
func (r *rig) used(user string) int64 {
	conn, err := grpc.NewClient(r.load.Addrs[0], grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	must(r.tb, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	answer, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, testenv.Request(domain, "user="+user))
	must(r.tb, err)
	return hotAmount - int64(answer.GetStatuses()[0].GetLimitRemaining()) - 1
}

type cpuTimes struct{ service, redis, driver time.Duration }

func (r *rig) cpuTimes() cpuTimes {
	times := cpuTimes{redis: testenv.CPUTime(r.tb, r.store.pids()...), driver: testenv.CPUTime(r.tb, os.Getpid())}
	for _, replica := range r.replicas {
		times.service += testenv.CPUTime(r.tb, replica.pid)
	}
	return times
}

func peakMiBOf(tb testenv.TB, pid int) float64 {
	process, err := procfs.NewProc(pid)
	must(tb, err)
	status, err := process.NewStatus()
	must(tb, err)
	return float64(status.VmHWM) / (1 << 20)
}

func (r *rig) measureMemory() {
	for _, replica := range r.replicas {
		r.peakMiB = max(r.peakMiB, peakMiBOf(r.tb, replica.pid))
	}
	// With few counters, Redis's fixed costs would swamp theirs.
	if now := r.store.stats(r.tb); now.keys-r.fresh.keys >= 50_000 {
		r.counterBytes = (now.bytes - r.fresh.bytes) / (now.keys - r.fresh.keys)
	}
}
