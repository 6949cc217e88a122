package faults

import (
	"context"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

const (
	patient      = 10 * time.Minute
	envoyTimeout = 20 * time.Millisecond // the rate limit filter's default

	domain    = "faults"
	limit     = 100
	userLimit = 10
	places    = 5
	logSize   = 10_000
	meterSize = 100_000_000
)

// The buckets refill too slowly for a test to see. A meter never runs out, and so only counts.
var rules = fmt.Sprintf(`
domain: %s
algorithm: token_bucket
descriptors:
  - {key: meter, failure_mode: closed, rate_limit: {requests_per_unit: 1, unit: day, burst: %d}}
  - {key: user, failure_mode: local, detailed_metric: true, rate_limit: {requests_per_unit: 1, unit: day, burst: %d}}
  - {key: open, failure_mode: open, rate_limit: &limit {requests_per_unit: 1, unit: day, burst: %d}}
  - {key: closed, failure_mode: closed, rate_limit: *limit}
  - {key: local, failure_mode: local, rate_limit: *limit}
  - {key: error, failure_mode: error, rate_limit: *limit}
  - {key: dozen, failure_mode: open, rate_limit: {requests_per_unit: 1, unit: day, burst: 12}}
  - {key: log, failure_mode: open, rate_limit: {algorithm: sliding_log, requests_per_unit: %d, unit: day}}
  - {key: places, failure_mode: local, rate_limit: {algorithm: concurrency, max: %d}}
  - {key: month, failure_mode: local, rate_limit: {algorithm: fixed_window, requests_per_unit: 1000, unit: year}}
  - {key: tokens, failure_mode: local, rate_limit: {algorithm: sliding_counter, requests_per_unit: 1000000, unit: year}}
  - {key: login, failure_mode: local, rate_limit: {requests_per_unit: 5, unit: second, cooldown: 24h}}
`, domain, meterSize, userLimit, limit, logSize, places)

// replica is the service with a connection to it.
type replica struct {
	*testenv.Service
	t    *testing.T
	conn *grpc.ClientConn
}

func start(t *testing.T, redisURL string, redisTimeout time.Duration, env ...string) *replica {
	t.Helper()
	downAfter := max(redisTimeout, redisconn.DefaultDownAfter)
	return startWith(t, testenv.ServiceOptions{
		Args: []string{"--redis", redisURL, "--redis-timeout", redisTimeout.String(), "--redis-down-after", downAfter.String()}, Env: env,
	})
}

// startWith returns once every shard is up.
func startWith(t *testing.T, options testenv.ServiceOptions) *replica {
	t.Helper()
	options.Args = append(options.Args, "--config", testenv.TempFile(t, "rules.yaml", rules))
	r := &replica{Service: testenv.StartServiceWith(t, options), t: t}
	r.conn = testenv.Dial(t, r.GRPCAddr)
	r.Await("Redis to be up", func() bool { return r.metric(shardsUp) > 0 && r.metric(shardsDown) == 0 })
	return r
}

// startMany returns once the replicas have all heard of each other.
func startMany(t *testing.T, count int, redisURL string, redisTimeout time.Duration) []*replica {
	t.Helper()
	replicas := make([]*replica, count)
	for i := range replicas {
		replicas[i] = start(t, redisURL, redisTimeout)
	}
	awaitCount(replicas, count)
	return replicas
}

func awaitCount(replicas []*replica, count int) {
	for _, r := range replicas {
		r.Await(fmt.Sprint(count, " replicas"), func() bool { return r.metric("envoy_rls_replicas") == float64(count) })
	}
}

// awaitDelivery returns once Redis has all that the replicas have counted by themselves.
func awaitDelivery(replicas []*replica) {
	for _, r := range replicas {
		r.Await("an empty ledger", func() bool {
			return r.metric(`envoy_rls_ledger_waiting{kind="counter"}`)+r.metric(`envoy_rls_ledger_waiting{kind="settle"}`) == 0
		})
	}
}

// command runs an on-call command, and returns what it printed.
func (r *replica) command(args ...string) string {
	r.t.Helper()
	out, err := exec.CommandContext(r.t.Context(), testenv.Binary(r.t), append(args, "--admin", r.AdminAddr)...).Output()
	require.NoError(r.t, err)
	return string(out)
}

const (
	shardsUp   = `envoy_rls_redis_shards{state="up"}`
	shardsDown = `envoy_rls_redis_shards{state="down"}`
)

func (r *replica) metric(series string) float64 {
	r.t.Helper()
	_, rest, _ := strings.Cut(r.Metrics(), "\n"+series+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	require.NoError(r.t, err, series)
	return value
}

// peakMiB is the most memory that has been resident so far. Only the report needs it, and only Linux tells.
func (r *replica) peakMiB() float64 {
	process, err := procfs.NewProc(r.Pid())
	if err != nil {
		return math.NaN()
	}
	status, err := process.NewStatus()
	require.NoError(r.t, err)
	return float64(status.VmHWM) / (1 << 20)
}

// outcome is one of the constants, or the name of a gRPC error.
type outcome string

const (
	admitted        outcome = "admitted"
	refused         outcome = "refused"
	failureAdmitted outcome = "admitted by a failure mode"
	failureRefused  outcome = "refused by a failure mode"
)

func outcomeOf(response *rlsv3.RateLimitResponse, err error) outcome {
	passed := response.GetOverallCode() == rlsv3.RateLimitResponse_OK
	switch failure := response.GetDynamicMetadata().GetFields()["reason"].GetStringValue() == "backend_failure"; {
	case err != nil:
		return outcome(status.Code(err).String())
	case failure && passed:
		return failureAdmitted
	case failure:
		return failureRefused
	case passed:
		return admitted
	default:
		return refused
	}
}

func request(descriptors ...string) *rlsv3.RateLimitRequest {
	return testenv.Request(domain, descriptors...)
}

func (r *replica) send(request *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	return rlsv3.NewRateLimitServiceClient(r.conn).ShouldRateLimit(ctx, request)
}

func (r *replica) call(descriptors ...string) outcome {
	return outcomeOf(r.send(request(descriptors...)))
}

func (r *replica) charge(cost uint32, descriptor string) outcome {
	costly := request(descriptor)
	costly.HitsAddend = cost
	return outcomeOf(r.send(costly))
}

// used waits until Redis answers for a meter, and returns what has been spent from it.
func (r *replica) used(meter string) (used int) {
	r.t.Helper()
	look := request(meter)
	look.Descriptors[0].HitsAddend = wrapperspb.UInt64(0)
	r.Await("Redis to answer for "+meter, func() bool {
		response, err := r.send(look)
		if outcomeOf(response, err) != admitted {
			return false
		}
		used = meterSize - int(response.GetStatuses()[0].GetLimitRemaining())
		return true
	})
	return used
}

// meterOn returns a meter that lives on server, with 1 spent from it, and its key there.
func (r *replica) meterOn(server *redistest.Server) (meter, key string) {
	r.t.Helper()
	tries := 0
	r.Await("a meter on "+server.Addr, func() bool {
		tries++
		meter = fmt.Sprint("meter=", server.Port, "-", tries)
		before := server.Keys("rl1:*")
		charged := r.call(meter) == admitted
		added := slices.DeleteFunc(server.Keys("rl1:*"), func(key string) bool { return slices.Contains(before, key) })
		key = strings.Join(added, "")
		return charged && len(added) == 1
	})
	return meter, key
}
