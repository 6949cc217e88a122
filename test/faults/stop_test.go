package faults

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

// drain is the default, which testenv turns off.
const drain = "5s"

func rollingRestart(t *testing.T, _ scale) string {
	stack := testenv.StartStack(t, testenv.StackOptions{
		Rules: testenv.TempFile(t, "rules.yaml", `{domain: api, failure_mode: closed, descriptors: [
  {key: remote_address, rate_limit: {requests_per_unit: 1000000, unit: second}}]}`),
		Args: []string{"--drain", drain}, Replicas: 2,
		EnvoyConfig: testenv.Replace(t, testenv.RepoFile(t, "envoy/envoy.yaml"), "failure_mode_deny: false", "failure_mode_deny: true"),
	})
	envoy := stack.Envoys[0]
	load := startTraffic(t, func() outcome {
		response, err := testenv.Fetch(http.MethodGet, envoy.URL)
		if err != nil {
			return outcome(err.Error())
		}
		return outcome(http.StatusText(response.Status))
	})
	for _, service := range stack.Replicas {
		load.flow()
		assert.Zero(t, service.Stop())
		service.Restart()
		envoy.Await("Envoy to find the replica healthy", func() bool {
			return strings.Contains(testenv.Get(t, envoy.AdminURL+"/clusters").Body, service.GRPCAddr+"::health_flags::healthy")
		})
	}
	load.flow()
	seen := load.stop()
	assert.Equal(t, tally{"OK": load.count()}, seen)
	return fmt.Sprintf("%d of %d requests failed", load.count()-seen["OK"], load.count())
}

func stoppedWithRedisFrozen(t *testing.T, _ scale) string {
	server := redistest.Start(t)
	r := startWith(t, testenv.ServiceOptions{Args: []string{"--redis", server.URL, "--drain", drain}})
	server.Freeze()

	signalled := time.Now()
	r.Signal(syscall.SIGTERM)
	r.Await("the replica to be unready", func() bool { return testenv.Get(t, "http://"+r.HTTPAddr+"/healthcheck").Status != http.StatusOK })
	assert.Equal(t, failureRefused, r.call("closed=a"), "a call during the drain")
	assert.Zero(t, r.Wait())
	return fmt.Sprintf("Unready, still answering, and gone after %.1f s, of which 5 s are the drain", time.Since(signalled).Seconds())
}

// stopDuringACall sends SIGTERM while a call waits for a frozen Redis, and returns once the gRPC port has closed.
func stopDuringACall(t *testing.T, server *redistest.Server) (r *replica, answer func() outcome) {
	r = start(t, server.URL, patient)
	server.Freeze()
	stream, err := r.conn.NewStream(t.Context(), &grpc.StreamDesc{}, rlsv3.RateLimitService_ShouldRateLimit_FullMethodName)
	require.NoError(t, err)
	require.NoError(t, stream.SendMsg(request("meter=a")))
	require.Equal(t, admitted, r.call("unmatched=a"), "this follows the first on one connection, so that has arrived")

	r.Signal(syscall.SIGTERM)
	testenv.Eventually(t, "the gRPC port to close", func() bool { return !testenv.Listening(r.GRPCAddr) })
	return r, func() outcome {
		var response rlsv3.RateLimitResponse
		return outcomeOf(&response, stream.RecvMsg(&response))
	}
}

func TestACallInFlightFinishesBeforeTheExit(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r, answer := stopDuringACall(t, server)
	server.Thaw()
	assert.Equal(t, admitted, answer())
	assert.Zero(t, r.Wait())
}

func TestACallThatNeverFinishesDoesNotPreventTheExit(t *testing.T) {
	t.Parallel()
	r, answer := stopDuringACall(t, redistest.Start(t))
	assert.Zero(t, r.Wait())
	assert.Contains(t, []outcome{"Unavailable", failureRefused}, answer())
}
