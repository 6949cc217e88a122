package generated

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

const (
	passed  = http.StatusOK
	refused = http.StatusTooManyRequests
)

func run(t *testing.T, args ...string) string {
	t.Helper()
	var problems strings.Builder
	cmd := exec.Command(testenv.Binary(t), args...)
	cmd.Stderr = &problems
	output, err := cmd.Output()
	require.NoError(t, err, "%s%s", output, &problems)
	return string(output)
}

// generate returns a whole Envoy for a rule file, with the hosts that a [testenv.Stack] has.
func generate(t *testing.T, rules string, flags ...string) string {
	t.Helper()
	return run(t, append([]string{"generate", "--config", rules, "--for", "envoy", "--service", "envoy-rls:8081", "--upstream", "upstream:80"}, flags...)...)
}

// site is Redis, a replica and an application, for Envoys to be put in front of.
type site struct {
	*testenv.Service
	t        *testing.T
	rules    string // the file's path
	upstream string
}

func start(t *testing.T, rules string, application http.HandlerFunc, flags ...string) *site {
	t.Helper()
	s := &site{t: t, rules: testenv.TempFile(t, "rules.yaml", rules), upstream: testenv.StartUpstream(t, application)}
	s.Service = testenv.StartStack(t, testenv.StackOptions{Rules: s.rules, Args: flags}).Replicas[0]
	return s
}

func (s *site) envoy(flags ...string) *testenv.Envoy {
	return s.envoyWith(generate(s.t, s.rules, flags...))
}

// envoyWith lengthens the timeout, so that a stall of a busy machine lets no request through.
func (s *site) envoyWith(config string) *testenv.Envoy {
	s.t.Helper()
	return testenv.StartEnvoy(s.t, testenv.Replace(s.t, config, "timeout: 0.1s", "timeout: 30s"),
		testenv.Hosts{"envoy-rls": {s.GRPCAddr}, "upstream": {s.upstream}})
}

// awaitStatus waits until the status page says something.
func (s *site) awaitStatus(text string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the page to say "+text, func() bool {
		return strings.Contains(testenv.Get(s.t, "http://"+s.AdminAddr+"/api/v1/status").Body, text)
	})
}

// open starts a request that is written out by hand, as no HTTP client would: a line such as "GET /", and headers.
func open(t *testing.T, e *testenv.Envoy, line string, headers ...string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(e.URL, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	if !slices.ContainsFunc(headers, func(h string) bool { return strings.HasPrefix(h, "Host:") }) {
		headers = append(headers, "Host: shop.example")
	}
	write(t, conn, line+" HTTP/1.1\r\n"+strings.Join(headers, "\r\n")+"\r\n\r\n")
	return conn
}

func write(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	require.NoError(t, err)
}

// finish reads the response to its end.
func finish(t *testing.T, conn net.Conn) testenv.Response {
	t.Helper()
	defer conn.Close()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return testenv.Response{Status: response.StatusCode, Header: response.Header, Body: string(body)}
}

func send(t *testing.T, e *testenv.Envoy, line string, headers ...string) testenv.Response {
	t.Helper()
	return finish(t, open(t, e, line, headers...))
}

// post starts a request that has a body.
func post(t *testing.T, e *testenv.Envoy, path, body string, headers ...string) net.Conn {
	t.Helper()
	conn := open(t, e, "POST "+path, append(headers, "Content-Length: "+strconv.Itoa(len(body)))...)
	write(t, conn, body)
	return conn
}

// statuses sends a request to the Envoys in turn.
func statuses(t *testing.T, envoys []*testenv.Envoy, count int, line string, headers ...string) (all []int) {
	t.Helper()
	for i := range count {
		all = append(all, send(t, envoys[i%len(envoys)], line, headers...).Status)
	}
	return all
}

// passing is the statuses of n requests that pass, and one that is refused.
func passing(n int) []int { return append(slices.Repeat([]int{passed}, n), refused) }

// calls returns how many the Envoy has made to the service, once none is running.
func calls(t *testing.T, e *testenv.Envoy) int {
	t.Helper()
	var stats string
	testenv.Eventually(t, "Envoy's requests and calls to end", func() bool {
		stats = testenv.Get(t, e.AdminURL+"/stats?filter=^(cluster.envoy-rls.upstream|http.http.downstream)_rq_(active|total|pending_active)$").Body
		return !regexp.MustCompile(`active: [1-9]`).MatchString(stats)
	})
	n, err := strconv.Atoi(regexp.MustCompile(`upstream_rq_total: (\d+)`).FindStringSubmatch(stats)[1])
	require.NoError(t, err)
	return n
}
