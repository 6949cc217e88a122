package main

import (
	"context"
	"encoding/json"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"envoy-rls/internal/loadgen"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// thousandAnHour admits its first thousand calls for the domain "shop", and fails any other domain.
type thousandAnHour struct{ used atomic.Int64 }

func (s *thousandAnHour) ShouldRateLimit(_ context.Context, r *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	if r.GetDomain() != "shop" {
		return nil, status.Error(codes.Unavailable, "Redis is down")
	}
	code := rlsv3.RateLimitResponse_OK
	if s.used.Add(1) > 1000 {
		code = rlsv3.RateLimitResponse_OVER_LIMIT
	}
	return &rlsv3.RateLimitResponse{OverallCode: code, Statuses: []*rlsv3.RateLimitResponse_DescriptorStatus{{
		CurrentLimit: &rlsv3.RateLimitResponse_RateLimit{RequestsPerUnit: 1000, Unit: rlsv3.RateLimitResponse_RateLimit_HOUR},
	}}}, nil
}

// bench runs the command against a server of its own.
func bench(t *testing.T, args string) (code int, stdout, stderr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	rlsv3.RegisterRateLimitServiceServer(server, new(thousandAnHour))
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	var out, errs strings.Builder
	code = run(t.Context(), strings.Fields("--timeout 1m --addr "+listener.Addr().String()+" "+args), &out, &errs)
	return code, out.String(), errs.String()
}

func TestTable(t *testing.T) {
	code, stdout, _ := bench(t, "--calls 1500 shop user=alice")
	assert.Zero(t, code)
	assert.Regexp(t, `^calls +1,500 in .* s
throughput +[\d,]+ calls/s
latency +p50 .* ms
admitted +1,000
refused +500
failure mode +0 admitted, 0 refused
errors +0
limit +1,000 per 1h0m0s: admitted 1,000 of a budget of 1,000
$`, stdout)
}

func TestJSON(t *testing.T) {
	code, stdout, _ := bench(t, "--json --rate 1000 --duration 100ms --keys 5 shop user={n},plan=pro")
	assert.Zero(t, code)
	var got report
	require.NoError(t, json.Unmarshal([]byte(stdout), &got))
	assert.EqualValues(t, 100, got.Admitted)
	assert.Equal(t, &limitReport{Amount: 1000, PeriodSeconds: 3600, Budget: 5000}, got.Limit)
	assert.Positive(t, got.Latency.P99)
	assert.NotNil(t, got.Lag)
}

func TestErrorsAreNotThroughput(t *testing.T) {
	code, stdout, stderr := bench(t, "--calls 10 other user=alice")
	assert.Equal(t, exitFailed, code)
	assert.Contains(t, stdout, " 0 calls/s")
	assert.Contains(t, stdout, `10 Unavailable: "Redis is down"`)
	assert.Contains(t, stderr, "10 of 10 calls got an error")
}

func TestUnreachableServer(t *testing.T) {
	code, stdout, stderr := bench(t, "--addr unix:"+filepath.Join(t.TempDir(), "none")+" shop user=alice")
	assert.Equal(t, exitFailed, code)
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, "connect to unix:")
}

func TestMisuse(t *testing.T) {
	for args, want := range map[string]string{
		"shop":                           "at least one descriptor",
		"shop user":                      "want key=value",
		"--keys 9 shop user=a":           "{n}",
		"--rate -1 shop user=a":          "rate must be",
		"--duration 5 shop user=a":       "missing unit",
		"--fast shop user=a":             "unknown flag",
		"--tls-cert c.pem shop user=a":   "tls-key",
		"--tls-ca report.go shop user=a": "holds no PEM certificate",
	} {
		code, stdout, stderr := bench(t, args)
		assert.Equal(t, exitMisuse, code, args)
		assert.Empty(t, stdout, args)
		assert.Contains(t, stderr, want, args)
	}
}

func TestHelpHasExamples(t *testing.T) {
	code, stdout, _ := bench(t, "--help")
	assert.Zero(t, code)
	assert.Contains(t, stdout, examples)
}

func TestProgressShowsEachIntervalAlone(t *testing.T) {
	var out strings.Builder
	show := progress(&out)
	show(loadgen.Result{Elapsed: time.Second, Admitted: 2000})
	show(loadgen.Result{Elapsed: 2 * time.Second, Admitted: 2500, Refused: 100, FailureAdmitted: 7})
	assert.Equal(t, `   1s     2,000 calls/s  admitted 2,000  refused 0  failure mode 0  errors 0
   2s       600 calls/s  admitted 500  refused 100  failure mode 7  errors 0
`, out.String())
}
