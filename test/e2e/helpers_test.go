package e2e

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"envoy-rls/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ok      = http.StatusOK
	refused = http.StatusTooManyRequests
)

// shipped describes a stack on envoy/envoy.yaml and examples/rules.
func shipped(t *testing.T) testenv.StackOptions {
	return testenv.StackOptions{
		Rules:       testenv.RepoPath(t, "examples/rules"),
		EnvoyConfig: testenv.RepoFile(t, "envoy/envoy.yaml"),
	}
}

func ruleFile(t *testing.T, rules string) string {
	return testenv.TempFile(t, "rules.yaml", rules)
}

// send makes n requests, to each Envoy in turn, and returns their statuses.
func send(t *testing.T, stack *testenv.Stack, n int, path string, headers ...string) []int {
	t.Helper()
	statuses := make([]int, n)
	for i := range n {
		statuses[i] = testenv.Get(t, stack.URL(i)+path, headers...).Status
	}
	return statuses
}

// sendAtOnce is send with all requests in flight together. It counts each status.
func sendAtOnce(t *testing.T, stack *testenv.Stack, n int, path string, headers ...string) map[int]int {
	var (
		requests sync.WaitGroup
		mu       sync.Mutex
		counts   = map[int]int{}
	)
	for i := range n {
		requests.Go(func() {
			response, err := testenv.Fetch(http.MethodGet, stack.URL(i)+path, headers...)
			assert.NoError(t, err)
			mu.Lock()
			defer mu.Unlock()
			counts[response.Status]++
		})
	}
	requests.Wait()
	return counts
}

// drain sends requests until one is refused, and returns how many passed and the refusal.
func drain(t *testing.T, stack *testenv.Stack, path string, headers ...string) (int, testenv.Response) {
	t.Helper()
	for passed := range 500 {
		if response := testenv.Get(t, stack.URL(passed)+path, headers...); response.Status != ok {
			require.Equal(t, refused, response.Status)
			return passed, response
		}
	}
	require.FailNow(t, "500 requests passed and none was refused")
	return 0, testenv.Response{}
}

// assertBurst drains a full bucket. Exactly burst requests pass, and one more
// for each refill that the machine was slow enough to allow.
func assertBurst(t *testing.T, stack *testenv.Stack, burst int, refill time.Duration, headers ...string) testenv.Response {
	t.Helper()
	start := time.Now()
	passed, refusal := drain(t, stack, "/", headers...)
	assert.GreaterOrEqual(t, passed, burst)
	assert.LessOrEqual(t, passed, burst+int(time.Since(start)/refill))
	return refusal
}

func number(t *testing.T, response testenv.Response, header string) int {
	t.Helper()
	n, err := strconv.Atoi(response.Header.Get(header))
	require.NoError(t, err, "%s in %v", header, response.Header)
	return n
}

// client calls one replica directly, as Envoy would.
type client struct {
	t   *testing.T
	api rlsv3.RateLimitServiceClient
}

func dial(t *testing.T, replica *testenv.Service) client {
	return client{t: t, api: rlsv3.NewRateLimitServiceClient(testenv.Dial(t, replica.GRPCAddr))}
}

// try sends one descriptor, written key=value.
func (c client) try(ctx context.Context, domain, descriptor string) (*rlsv3.RateLimitResponse, error) {
	return c.api.ShouldRateLimit(ctx, testenv.Request(domain, descriptor))
}

func (c client) call(domain, descriptor string) *rlsv3.RateLimitResponse {
	c.t.Helper()
	response, err := c.try(c.t.Context(), domain, descriptor)
	require.NoError(c.t, err)
	return response
}

// admitted makes n calls, one after another, and counts those that passed.
func (c client) admitted(n int, domain, descriptor string) int {
	c.t.Helper()
	passed := 0
	for range n {
		if c.call(domain, descriptor).GetOverallCode() == rlsv3.RateLimitResponse_OK {
			passed++
		}
	}
	return passed
}
