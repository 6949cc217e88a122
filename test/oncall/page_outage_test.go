package oncall

import (
	"fmt"
	"net"
	"strings"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	rlsconfig "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

const threeModes = `
domain: api
algorithm: token_bucket
descriptors:
  - {key: login, failure_mode: closed, rate_limit: {requests_per_unit: 1000, unit: year}}
  - {key: page, failure_mode: open, rate_limit: {requests_per_unit: 1000, unit: year}}
  - {key: user, failure_mode: local, rate_limit: {requests_per_unit: 4, unit: year}}
`

func TestThePageWhileRedisFails(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	whenRedisIsFullOrStopped(t, b)
	whenAShardIsDownAndRulesComeOverXDS(t, b)
	assert.Empty(t, b.complaints)
}

func whenRedisIsFullOrStopped(t *testing.T, b *browser) {
	redis := redistest.Start(t)
	args := []string{"--config", testenv.TempFile(t, "rules.yaml", threeModes), "--redis", redis.URL, "--redis-timeout", "20s"}
	shown, other := replica{testenv.StartService(t, args...), t}, replica{testenv.StartService(t, args...), t}
	b.open("http://" + shown.AdminAddr + "/")
	b.see("#tiles", "Replicas 2")

	redis.Do("config", "set", "maxmemory", 1)
	b.see("#tiles", "Redis Full")
	other.allowed(9, "user", "u1")
	b.see("#findings", "On each replica's share: api (9 calls in the last minute")
	b.see("#replica-list", other.AdminAddr[strings.LastIndex(other.AdminAddr, ":"):])

	redis.Kill()
	b.see("#tiles", "Redis Down")
	require.Zero(t, shown.allowed(447, "login", "l1"))
	require.Equal(t, 153, shown.allowed(153, "page", "p1"))
	b.see("#findings", "Refusing: api (447 calls in the last minute) Passing unchecked: api (153 calls in the last minute)")
	b.see("#replica-list", "600 447")
	b.see("#rule-list", "on failure: open 153 153 unchecked 0")
	b.see("#tiles", "this replica alone")
	shown.allowed(100, "login", "l1")
	b.see("#tiles", "/s by a failure mode")
	assert.NotContains(t, b.text("#findings"), "before you raise", "no limit is to blame")

	redis.Restart()
	b.see("#findings", "Passed unchecked: api")
	assert.NotContains(t, b.text("#findings"), "Refusing")
}

func whenAShardIsDownAndRulesComeOverXDS(t *testing.T, b *browser) {
	cluster := redistest.StartCluster(t, 3)
	r := replica{testenv.StartServiceWith(t, testenv.ServiceOptions{
		Args: []string{"--redis", cluster.URL, "--redis-timeout", "20s", "--failure-mode", "closed"},
		Env:  []string{"CONFIG_TYPE=GRPC_XDS_SOTW", "CONFIG_GRPC_XDS_SERVER_URL=" + serveRules(t), "CONFIG_GRPC_XDS_NODE_ID=page"},
	}), t}
	b.open("http://" + r.AdminAddr + "/")
	b.see("#rule-list", "5 per year")
	b.see("#tiles", "Redis Up")

	cluster.Primaries[0].Kill()
	refused := 60
	for i := range 60 {
		refused -= r.allowed(1, "user", fmt.Sprint(i))
	}
	require.InDelta(t, 20, refused, 15, "about a third of the counters were on that shard")
	b.see("#tiles", "Redis Partly down")
	b.see("#findings", "Part of Redis is down")
	b.see("#findings", fmt.Sprintf("Refusing: api (%d calls", refused))
	b.see("#rule-list tbody", fmt.Sprint(60-refused, " ", refused))
}

// serveRules returns the address of an xDS server with one limit for each user.
func serveRules(t *testing.T) string {
	snapshot, err := cache.NewSnapshot("1", map[resource.Type][]types.Resource{resource.RateLimitConfigType: {&rlsconfig.RateLimitConfig{
		Name: "api", Domain: "api", Descriptors: []*rlsconfig.RateLimitDescriptor{
			{Key: "user", RateLimit: &rlsconfig.RateLimitPolicy{RequestsPerUnit: 5, Unit: rlsconfig.RateLimitUnit_YEAR}},
		},
	}}})
	require.NoError(t, err)
	snapshots, xds := cache.NewSnapshotCache(false, cache.IDHash{}, nil), grpc.NewServer()
	require.NoError(t, snapshots.SetSnapshot(t.Context(), "page", snapshot))
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(xds, server.NewServer(t.Context(), snapshots, server.CallbackFuncs{}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = xds.Serve(listener) }() // Ends with Stop.
	t.Cleanup(xds.Stop)
	return listener.Addr().String()
}
