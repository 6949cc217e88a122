package oncall

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	rlqsv3 "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/telemetry/top"
	"envoy-rls/internal/testenv"
)

// Every key in these tests has this in its middle, and nothing else does.
const marrow = "Zq7Xw9"

func apiKey(kind string) string { return "sk-" + kind + "-" + marrow + "-0123456789" }

func digestRow(key string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(key))) }

var secretRules = `
domain: api
failure_mode: local
algorithm: fixed_window
descriptors:
  - {key: api_key, detailed_metric: true, rate_limit: {requests_per_unit: 2, unit: year, notify_at: [0.5], retain: 1h}}
  - {key: api_key, value: "sk-pattern-*", rate_limit: {requests_per_unit: 3, unit: year, cooldown: 1h}}
  - {key: api_key, value: ` + apiKey("named") + `, rate_limit: {requests_per_unit: 4, unit: year}}
  - {key: api_key, table: keys, rate_limit: {name: yearly, requests_per_unit: 1, unit: year}}
  - {key: user, secret: true, descriptors: [{key: route, rate_limit: {requests_per_unit: 2, unit: year, count_by: [user]}}]}
  - {key: path, rate_limit: {requests_per_unit: 2, unit: year}}
  - {key: cookie, shadow_mode: true, rate_limit: {requests_per_unit: 1, unit: year}}
  - {key: session, rate_limit: {algorithm: token_bucket, requests_per_unit: 100, unit: second}}
attributes:
  key: {header: x-api-key}
limits:
  - {name: listed, when: {key: {table: keys}}, per: key, rate: 1/year}
  - {name: listed, per: key, rate: 2/year, notify_at: [0.5]}
`

// secretClients gives each descriptor's amount.
var secretClients = map[string]int{
	"api_key=" + apiKey("bare"): 2, "api_key=" + apiKey("pattern"): 3, "api_key=" + apiKey("named"): 4, "api_key=" + apiKey("row"): 5,
	"user=" + apiKey("user") + ",route=a": 2, "path=/a?token=" + apiKey("query"): 2,
	"key=" + apiKey("list"): 2, "key=" + apiKey("row"): 1,
}

func startWithSecrets(t *testing.T) deployment {
	d := startTwoWith(t, secretRules, "--log-level=debug")
	d.a.run("table set keys " + digestRow(apiKey("row")) + " --amount yearly=5")
	d.b.await("the row", func() bool { return d.b.try("table show keys "+apiKey("row")).code == 0 })
	return d
}

// passes returns how many of the calls pass.
func (r replica) passes(calls int, descriptor string) (passed int) {
	for range calls {
		if exec.Command(testenv.Binary(r.t), "call", "--addr", r.GRPCAddr, "--timeout=1m", "api", descriptor).Run() == nil {
			passed++
		}
	}
	return passed
}

func (r replica) inspect(args string) (answer admin.Inspection) {
	r.t.Helper()
	require.NoError(r.t, json.Unmarshal([]byte(r.run("inspect --json "+args)), &answer))
	return answer
}

func (r replica) post(route, descriptor string) string {
	target, err := json.Marshal(admin.Target{Domain: "api", Descriptor: descriptor})
	require.NoError(r.t, err)
	response, err := http.Post("http://"+r.AdminAddr+"/api/v1/"+route, "application/json", bytes.NewReader(target))
	require.NoError(r.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	require.Equal(r.t, http.StatusOK, response.StatusCode, "%s", body)
	return string(body)
}

// One replica gets the calls. The other, which has seen no key, gets the commands that are pasted from top.
func TestAKeyIsKeptOutOfSightAndPastedCommandsWork(t *testing.T) {
	t.Parallel()
	d := startWithSecrets(t)
	byCounter := map[string]string{}
	for descriptor, amount := range secretClients {
		require.Equal(t, amount, d.a.passes(amount+1, descriptor), descriptor)
		byCounter[d.a.inspect("api '" + descriptor + "'").Counters[0].ID] = descriptor
	}
	d.a.passes(2, "cookie="+apiKey("shadow"))
	d.a.passes(1, "authorization=Bearer "+apiKey("unmatched"))
	check(t, d.a, apiKey("check"))
	reportBucket(t, d.a, "session", apiKey("bucket"))

	var seen strings.Builder
	for _, key := range d.b.awaitTop("", uint64(len(secretClients))) {
		seen.WriteString(tryCommands(t, d, key, byCounter[key.ID]))
	}
	d.b.awaitTop("--shadow", 1)
	d.b.awaitTop("--unmatched", 1)
	d.a.await("the bucket", func() bool {
		return strings.Contains(testenv.Get(t, "http://"+d.a.AdminAddr+"/api/v1/quotas").Body, "session=...6789:")
	})
	d.a.await("an event", func() bool { return strings.Contains(d.a.Output(), `"share": 0.5`) })

	// A row that is written as the key itself is the operator's to keep in Redis, but not the log's or the history's.
	d.a.run("table set keys " + apiKey("plain") + " --amount yearly=7")
	masked := regexp.MustCompile(`row_set.*?"value":"([^"]+)"`).FindStringSubmatch(strings.Join(strings.Fields(d.a.run("history --json")), ""))[1]
	assert.Contains(t, d.a.post("explain", "api_key="+masked), "7 per year")
	seen.WriteString(d.a.post("explain", "api_key="+masked) + d.a.post("explain", "key="+masked))
	d.a.run("table remove keys " + masked)

	for _, r := range []replica{d.a, d.b} {
		for _, route := range []string{"status", "rules", "top", "top?since=1h", "quotas", "overrides", "top-ups", "history", "tables", "tables/keys"} {
			answer := testenv.Get(t, "http://"+r.AdminAddr+"/api/v1/"+route)
			require.Equal(t, http.StatusOK, answer.Status, route)
			assert.NotContains(t, answer.Body, marrow, route)
		}
		for _, url := range []string{r.AdminAddr + "/rlconfig", r.AdminAddr + "/stats", r.HTTPAddr + "/metrics"} {
			assert.NotContains(t, testenv.Get(t, "http://"+url).Body, marrow, url)
		}
		assert.NotContains(t, r.Output(), marrow)
	}
	assert.NotContains(t, seen.String(), marrow)
	assert.NotContains(t, seen.String(), `\u0000`, "a stand-in must not leave the process")
	dump := dumpOf(t, d.redis)
	for _, name := range []string{"rls:overrides", "rls:history", "rls:reports"} {
		assert.Contains(t, dump[name], "...6789:", name)
	}
	delete(dump, "rls:table:keys") // It remembers the plain row among its changes.
	for name, value := range dump {
		assert.NotContains(t, name+value, marrow, name)
	}
}

// tryCommands pastes a refused key into each command, and returns what they print. It leaves an override in force.
func tryCommands(t *testing.T, d deployment, key top.Row, descriptor string) (printed string) {
	amount := secretClients[descriptor]
	require.NotZero(t, amount, key)
	run := func(line string) { printed += d.b.run(line + " " + key.Args) }

	counter := d.b.inspect(key.Args).Counters[0]
	assert.Equal(t, []any{key.ID, uint64(amount), true}, []any{counter.ID, counter.Amount, counter.Refusing}, descriptor)
	for _, route := range []string{"explain", "inspect", "usage"} {
		printed += d.b.post(route, cmp.Or(key.Example, key.Descriptor))
	}
	run("reset")
	assert.Equal(t, 1, d.b.passes(1, descriptor), descriptor)
	run("override --add 10")
	run("override --amount 20 --for 1h")
	run("override --remove")
	run("override --amount 30 --for 1h")
	assert.EqualValues(t, 40, d.b.inspect("api '" + descriptor + "'").Counters[0].Amount, descriptor)
	return printed
}

// check asks the authorization API about a request that has the key in every place where clients put one.
func check(t *testing.T, r replica, key string) {
	request := &authv3.AttributeContext_HttpRequest{
		Method: http.MethodGet, Path: "/a?key=" + key, Headers: map[string]string{"x-api-key": key, "authorization": "Bearer " + key, "cookie": "id=" + key},
	}
	answer, err := authv3.NewAuthorizationClient(testenv.Dial(t, r.GRPCAddr)).Check(t.Context(), &authv3.CheckRequest{
		Attributes: &authv3.AttributeContext{Request: &authv3.AttributeContext_Request{Http: request}},
	})
	require.NoError(t, err)
	assert.NotContains(t, answer.String(), marrow)
}

func reportBucket(t *testing.T, r replica, key, value string) {
	stream, err := rlqsv3.NewRateLimitQuotaServiceClient(testenv.Dial(t, r.GRPCAddr)).StreamRateLimitQuotas(t.Context())
	require.NoError(t, err)
	require.NoError(t, stream.Send(&rlqsv3.RateLimitQuotaUsageReports{
		Domain: "api", BucketQuotaUsages: []*rlqsv3.RateLimitQuotaUsageReports_BucketQuotaUsage{{
			BucketId: &rlqsv3.BucketId{Bucket: map[string]string{key: value}}, TimeElapsed: durationpb.New(time.Second), NumRequestsAllowed: 1,
		}},
	}))
}

// dumpOf returns every key with its value as DUMP gives it, followed by whatever in that is gzip, inflated.
func dumpOf(t *testing.T, redis *testenv.Redis) map[string]string {
	client := goredis.NewClient(&goredis.Options{Addr: redis.Addr})
	defer client.Close()
	require.NoError(t, client.ConfigSet(t.Context(), "rdbcompression", "no").Err())
	dump := map[string]string{}
	for _, name := range client.Keys(t.Context(), "*").Val() {
		const gzipMagic = "\x1f\x8b\x08"
		dump[name] = client.Dump(t.Context(), name).Val()
		for _, rest, found := strings.Cut(dump[name], gzipMagic); found; _, rest, found = strings.Cut(rest, gzipMagic) {
			if member, err := gzip.NewReader(strings.NewReader(gzipMagic + rest)); err == nil {
				inflated, _ := io.ReadAll(member) // It fails at what follows.
				dump[name] += string(inflated)
			}
		}
	}
	return dump
}

func TestADigestNamesAClientOnlyToAnOperatorAndOnlyInAList(t *testing.T) {
	t.Parallel()
	d := startWithSecrets(t)
	key, row := apiKey("row"), digestRow(apiKey("row"))
	require.Equal(t, 1, d.a.passes(2, "key="+key))
	masked := d.a.inspect("api key=" + key).Descriptor
	for _, impostor := range []string{"key=" + row, masked} {
		assert.Equal(t, 2, d.a.passes(3, impostor), "it has the budget of one who has no row")
	}

	assert.Contains(t, d.a.run("usage --csv api key=@keys"), "key="+row+","+row+",,listed,1,1,0,")
	d.a.run("override api key=" + row + " --amount 3 --for 1h")
	assert.Equal(t, 1, d.a.passes(1, "key="+key))

	assert.Contains(t, d.a.try("usage api api_key=@keys").stdout, "digest_only")
	edited := strings.Replace(d.a.inspect("api user="+key+",route=a").Args, "route=a", "route=b", 1)
	for _, args := range []string{"api api_key=" + row, edited} {
		assert.Contains(t, d.a.try("reset "+args).stderr, "give the value itself", args)
	}
}
