package e2e

import (
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"envoy-rls/internal/testenv"
)

// generated returns what generate writes for a whole Envoy.
func generated(t *testing.T, rules string, flags ...string) string {
	args := append([]string{"generate", "--config", rules, "--for", "envoy", "--upstream", "upstream:8000", "--service", "envoy-rls:8081"}, flags...)
	config, err := exec.CommandContext(t.Context(), testenv.Binary(t), args...).Output()
	require.NoError(t, err)
	return string(config)
}

// recipe describes a stack on the rules in examples/recipes/name, in which some texts are replaced.
func recipe(t *testing.T, name string, oldAndNew ...string) testenv.StackOptions {
	t.Parallel()
	text := testenv.RepoFile(t, "examples/recipes/"+name+"/rules.yaml")
	rules := ruleFile(t, strings.NewReplacer(oldAndNew...).Replace(text))
	return testenv.StackOptions{Rules: rules, EnvoyConfig: generated(t, rules)}
}

func TestGeneratedExample(t *testing.T) {
	const path = "examples/envoy.yaml"
	config := generated(t, testenv.RepoPath(t, "examples/limits"))
	if os.Getenv("UPDATE") != "" {
		require.NoError(t, os.WriteFile(testenv.RepoPath(t, path), []byte(config), 0o600))
	}
	assert.Equal(t, config, testenv.RepoFile(t, path), "run make generate")
}

func TestRecipePlans(t *testing.T) {
	m := startMesh(t, recipe(t, "plans", "1000/month", "32/month"), func(http.ResponseWriter, *http.Request, func()) {}) // A test can use that up.
	plan := func(group string) {
		m.command("table", "set", "orgs", "acme", "--group", group)
		for _, replica := range m.Replicas {
			testenv.Eventually(t, "the plan to spread", func() bool {
				status := dial(t, replica).call("plans", "key=probe").GetStatuses()[0]
				return (status.GetCurrentLimit().GetRequestsPerUnit() == 50) == (group == "pro")
			})
		}
	}
	refusal := assertBurst(t, m.Stack, 5, time.Minute/10, "x-api-key", "made-up")
	assert.LessOrEqual(t, number(t, refusal, "Retry-After"), 6)
	assert.Equal(t, []int{refused}, send(t, m.Stack, 1, "/", "x-api-key", "made-up-too"))

	for _, key := range []string{"k1", "k2", "probe"} {
		m.command("table", "set", "keys", key, "--parent", "acme")
	}
	plan("pro")
	assert.Equal(t, map[int]int{ok: 40}, sendAtOnce(t, m.Stack, 40, "/", "x-api-key", "k1"))
	plan("free")
	passed, refusal := drain(t, m.Stack, "/", "x-api-key", "k2")
	assert.Zero(t, passed, "what the organisation used as pro counts against the free month")
	now := time.Now().UTC()
	nextMonth := time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC)
	assert.InDelta(t, nextMonth.Sub(now).Seconds(), number(t, refusal, "Retry-After"), slack)

	plan("pro")
	assert.Equal(t, []int{ok}, send(t, m.Stack, 1, "/", "x-api-key", "k1"), "an upgrade helps at once")
}

func TestRecipeCosts(t *testing.T) {
	stack := testenv.StartStack(t, recipe(t, "costs"))
	alice := []string{"x-user-id", "alice"}

	assert.Equal(t, []int{ok}, send(t, stack, 1, "/reports/7/export?format=csv", alice...))
	assert.Equal(t, []int{ok}, send(t, stack, 1, "/reports//8/./export", alice...))
	assert.Equal(t, []int{refused}, send(t, stack, 1, "/reports/9/export", alice...), "5 of 25 are left")
	assert.Equal(t, map[int]int{ok: 10}, sendAtOnce(t, stack, 10, "/health?verbose=1", alice...))
	left, _ := drain(t, stack, "/reports/7?next=/health", alice...)
	assert.Equal(t, 5, left)
	assert.Equal(t, []int{ok}, send(t, stack, 1, "/health", alice...), "free even with an empty bucket")
	assert.Equal(t, []int{ok}, send(t, stack, 1, "/reports/9/export", "x-user-id", "bob"))
}

func TestRecipeSharedBudget(t *testing.T) {
	stack := testenv.StartStack(t, recipe(t, "shared-budget", "/minute", "/hour"))
	assert.Equal(t, map[int]int{ok: 50}, sendAtOnce(t, stack, 50, "/", "x-plan", "trial"))
	assert.Equal(t, map[int]int{ok: 10, refused: 90}, sendAtOnce(t, stack, 100, "/"))
	assert.Equal(t, map[int]int{ok: 40, refused: 10}, sendAtOnce(t, stack, 50, "/", "x-plan", "pro"))
}

func TestRecipePartnerAPI(t *testing.T) {
	const requests, spacing = 10, 200 * time.Millisecond
	var (
		mu       sync.Mutex
		arrivals []time.Time
	)
	options := recipe(t, "partner-api")
	options.Envoys, options.Replicas = 2, 2
	options.Upstream = testenv.StartUpstream(t, func(http.ResponseWriter, *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		arrivals = append(arrivals, time.Now())
	})
	stack := testenv.StartStack(t, options)

	start := time.Now()
	require.Equal(t, map[int]int{ok: requests}, sendAtOnce(t, stack, requests, "/billing/invoices"))
	mu.Lock()
	defer mu.Unlock()
	// A busy machine can make a request late, but nothing may make one early.
	for i, arrival := range arrivals {
		assert.GreaterOrEqual(t, arrival.Sub(start), time.Duration(i)*spacing, "request %d", i)
	}
}

func TestRecipeAddresses(t *testing.T) {
	options := recipe(t, "addresses")
	options.EnvoyConfig = generated(t, options.Rules, "--trusted-hops", "1")
	stack := testenv.StartStack(t, options)
	const from = "x-forwarded-for"

	for _, office := range []string{"192.0.2.77", "2001:db8:ff1:5::9"} {
		assert.Equal(t, map[int]int{ok: 30}, sendAtOnce(t, stack, 30, "/", from, office), office)
	}
	assertBurst(t, stack, 10, time.Minute, from, "198.51.100.1")
	assertBurst(t, stack, 10, time.Minute, from, "2001:db8:1:1::1")
	for address, want := range map[string]int{
		"198.51.100.2":             ok,
		"192.0.2.77, 198.51.100.1": refused, // The client wrote the first itself.
		"2001:db8:1:1:ffff::2":     refused,
		"2001:db8:1:2::1":          ok,
		"::ffff:198.51.100.1":      refused,
		"::ffff:198.51.100.3":      ok,
	} {
		assert.Equal(t, []int{want}, send(t, stack, 1, "/", from, address), address)
	}
	assert.Equal(t, []int{ok}, send(t, stack, 1, "/", from, "198.51.100.1", "x-user-id", "alice"))
	assertBurst(t, stack, 10, time.Minute, from, "198.51.100.9:4000") // Envoy cannot read that, and takes the connection's.
}

func TestRecipeShadow(t *testing.T) {
	m := startMesh(t, recipe(t, "shadow", "/minute", "/hour"), func(http.ResponseWriter, *http.Request, func()) {})
	passed, _ := drain(t, m.Stack, "/", "x-user-id", "alice")
	assert.Equal(t, 10, passed)
	assert.Equal(t, 1, m.metric(`envoy_rls_checks_total\{domain="shadow",limit="live",result="refused",rule="per user"`))
	testenv.Eventually(t, "top to name the client", func() bool {
		return regexp.MustCompile(`\s6\s.*trial.*shadow user=alice`).MatchString(" " + m.command("top", "--shadow"))
	})
}

func TestRecipeGRPC(t *testing.T) {
	options := recipe(t, "grpc")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	upstream := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return stream.SendMsg(&emptypb.Empty{}) }))
	go func() { _ = upstream.Serve(listener) }()
	t.Cleanup(upstream.Stop)
	options.Upstream = listener.Addr().String()
	conn := testenv.Dial(t, strings.TrimPrefix(testenv.StartStack(t, options).URL(0), "http://"))

	var trailer metadata.MD
	call := func(method string) *status.Status {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "x-user-id", "alice")
		return status.Convert(conn.Invoke(ctx, method, &emptypb.Empty{}, &emptypb.Empty{}, grpc.Trailer(&trailer)))
	}
	for _, want := range []codes.Code{codes.OK, codes.OK, codes.OK, codes.ResourceExhausted} {
		require.Equal(t, want, call("/shop.Reports/Export").Code())
	}
	assert.Len(t, trailer.Get("retry-after"), 1)
	assert.Equal(t, codes.OK, call("/shop.Cart/Add").Code())
}

func TestRecipeTCP(t *testing.T) {
	options := recipe(t, "tcp")
	options.EnvoyConfig = testenv.RepoFile(t, "examples/recipes/tcp/envoy.yaml")
	stack := testenv.StartStack(t, options)
	connected := 0
	for range 15 {
		if _, err := testenv.Fetch(http.MethodGet, stack.URL(0)); err == nil {
			connected++
		}
	}
	assert.Equal(t, 10, connected)
	assert.Zero(t, dial(t, stack.Replicas[0]).admitted(1, "tcp", "address=127.0.0.1"), "Envoy filled in the address")
}

func TestRecipeFailedLogins(t *testing.T) {
	m := startMesh(t, recipe(t, "failed-logins"), checkPassword)
	for n := range 12 {
		assert.Equal(t, ok, m.start("/login", "").await().Status)
		m.awaitSettles(n + 1)
	}
	tries := m.together(20, "//LOGIN", "", "x-password", "wrong")
	require.Len(t, tries, 5)
	m.finish(tries, http.StatusUnauthorized)
	m.awaitSettles(17)
	assert.GreaterOrEqual(t, number(t, m.start("/login", "").await(), "Retry-After"), 15*60-slack)
	assert.Equal(t, ok, m.start("/home", "").await().Status)
}

func TestRecipeInFlight(t *testing.T) {
	m := startMesh(t, recipe(t, "in-flight"), keep)
	running := m.together(12, "/", "", "x-user-id", "ann")
	require.Len(t, running, 5)
	running[0].hangUp()
	m.finish(running[1:], ok)
	m.awaitSettles(5)
	assert.Len(t, m.together(12, "/", "", "x-user-id", "ann"), 5)
	m.letGo()
}

func TestRecipeLLMTokens(t *testing.T) {
	m := startMesh(t, recipe(t, "llm-tokens", "/day", "/year"), func(w http.ResponseWriter, _ *http.Request, wait func()) {
		wait()
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"choices":[],"usage":{"prompt_tokens":50,"completion_tokens":200}}`)
	})
	small := m.together(30, "/v1/chat", `{"model":"small-1","max_tokens":990}`, "x-user-id", "ann")
	assert.Len(t, small, 10)
	m.finish(small, ok)
	m.awaitSettles(10)
	assert.EqualValues(t, 7500, m.counter("llm", "user=ann").Remaining)

	m.finish(m.together(1, "/v1/chat", `{"model":"large-2","max_tokens":300}`, "x-user-id", "ann"), ok)
	m.awaitSettles(11)
	assert.EqualValues(t, 7500-2*50-10*200, m.counter("llm", "user=ann").Remaining)
}
