package cli

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

func TestGRPCAndJSONSpendOneBudget(t *testing.T) {
	p := serveRules(t, twoAYear)
	assert.Equal(t, exitSuccess, p.call("shop", "user=u1").code)
	status, _ := p.postJSON()
	assert.Equal(t, http.StatusOK, status)
	status, body := p.postJSON()
	assert.Equal(t, http.StatusTooManyRequests, status)
	assert.Contains(t, body, "OVER_LIMIT")

	assert.Contains(t, p.log(), "limits are per process")
	assert.Equal(t, exitSuccess, p.stop())
	assert.False(t, testenv.Listening(p.grpcAddr))
}

func TestSwitchesReachTheAnswers(t *testing.T) {
	for given, want := range map[string]string{
		"SHADOW_MODE=true": "OK (reason shadow, limit yearly)",
		"QUOTA_MODE=true":  "OK\n  user=u1: OVER_LIMIT",
		"LIMIT_RESPONSE_HEADERS_ENABLED=true LIMIT_LIMIT_HEADER=X-Most": "X-Most: 2\n",
		"--headers=draft-11": `RateLimit-Policy: "yearly";q=2`,
		"--body=problem":     `"title":"Too Many Requests"`,
	} {
		p := serveRules(t, twoAYear, strings.Fields(given)...)
		p.call("--cost", "2", "shop", "user=u1")
		assert.Contains(t, p.call("shop", "user=u1", "user=u2").stdout, want, given)
	}
	echoing := serveRules(t, twoAYear, "RESPONSE_DYNAMIC_METADATA=true")
	assert.Contains(t, echoing.call("--json", "shop", "user=u1").stdout, "user=u1")
}

func TestAStartThatCannotWorkEndsWithItsCause(t *testing.T) {
	rules := "--config=" + testenv.TempFile(t, "rules.yaml", twoAYear)
	absent, notASocket := filepath.Join(t.TempDir(), "absent"), testenv.TempFile(t, "data", "precious")
	taken := serveRules(t, twoAYear).httpAddr
	for _, c := range []struct {
		given []string
		code  int
		want  string
	}{
		{[]string{rules, "BACKEND_TYPE=memcache"}, exitMisuse, "only in Redis"},
		{[]string{rules, "--drain=soon"}, exitMisuse, "--drain"},
		{[]string{"--config=" + absent}, exitNegative, "no such file"},
		{[]string{"--config=" + testenv.TempFile(t, "bad.yaml", "domain: d\nlimit: 1")}, exitNegative, `bad.yaml:2: error: unknown key "limit"`},
		{[]string{rules, "--overlay=" + absent}, exitNegative, "no such file"},
		{[]string{rules, "--http-addr=" + taken}, exitNegative, "HTTP port: listen tcp " + taken},
		{[]string{rules, "--grpc-addr=unix:" + notASocket}, exitNegative, "gRPC port"},
		{[]string{rules, "--tls-cert=" + absent}, exitNegative, "must be given together"},
		{[]string{rules, "GRPC_SERVER_USE_TLS=true"}, exitNegative, "needs a certificate"},
		{[]string{rules, "--redis=" + testenv.FreeAddr(t), "--redis-password-file=" + absent}, exitNegative, "Redis password"},
		{[]string{rules, "TRACING_ENABLED=true", "TRACING_EXPORTER_PROTOCOL=smoke"}, exitNegative, "want http or grpc"},
	} {
		p := launch(t, c.given...)
		assert.Equal(t, c.code, p.stop(), c.given)
		assert.Contains(t, p.log(), c.want)
		assert.False(t, testenv.Listening(p.grpcAddr), "it opens every port or none")
	}
	assert.FileExists(t, notASocket)
	assert.Contains(t, run(t).stderr, "no rules: give --config")
}

func TestSIGHUPReloads(t *testing.T) {
	p := serveRules(t, twoAYear)
	p.call("shop", "user=u1")
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	p.awaitLog("Rules loaded", 2)
	assert.Contains(t, p.call("shop", "user=u1").stdout, "OK, 0 left")
}

func TestSIGTERMDrainsAndASecondOneKills(t *testing.T) {
	s := testenv.StartService(t, "--config", testenv.TempFile(t, "rules.yaml", twoAYear), "--drain", "1h")
	s.Signal(syscall.SIGTERM)
	s.AwaitOutput("Stopping")
	assert.Equal(t, http.StatusInternalServerError, testenv.Get(t, "http://"+s.HTTPAddr+"/healthcheck").Status)
	assert.Equal(t, exitSuccess, run(t, "call", "--timeout", "1m", "--addr", s.GRPCAddr, "shop", "user=u1").code)
	assert.Equal(t, -1, s.Stop())
}

func TestTheLogIsJSONAndHoldsNoSecret(t *testing.T) {
	const secret = "s3cret-of-some-length"
	redis := testenv.StartRedis(t, "--requirepass", secret)
	for given, want := range map[string]int{
		"REDIS_URL=redis://:" + secret + "@" + redis.Addr:              exitSuccess,
		"REDIS_URL=" + redis.Addr + " REDIS_AUTH=default:" + secret:    exitSuccess,
		"REDIS_URL=" + redis.Addr + " REDIS_AUTH=" + secret + "-wrong": exitNegative,
	} {
		p := serveRules(t, twoAYear, append(strings.Fields(given),
			"LOG_LEVEL=debug", "LOG_FORMAT=json", "RLS_ADMIN_TOKEN="+secret, "REDIS_PERSECOND_AUTH="+secret)...)
		assert.Equal(t, want, p.call("shop", "user=u1").code, given)
		p.stop()
		assert.NotContains(t, p.log(), secret)
		assert.Equal(t, 1, strings.Count(p.log(), "REDIS_PERSECOND_AUTH has no effect"))
		for line := range strings.Lines(p.log()) {
			var fields map[string]json.RawMessage
			require.NoError(t, json.Unmarshal([]byte(line), &fields), line)
			assert.Contains(t, fields, "@message")
		}
	}
}
