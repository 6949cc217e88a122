package dropin

import (
	"crypto/tls"
	"net"
	"strconv"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	rlsconfig "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"envoy-rls/internal/testenv"
)

// controller serves rules as Envoy Gateway does: go-control-plane's snapshot cache over ADS, to a client with a
// certificate, on TLS 1.3, with versions that start at 1 in each process.
type controller struct {
	*grpc.Server
	t       *testing.T
	cache   cache.SnapshotCache
	version int
}

func startController(t *testing.T, addr string, ca *testenv.CA) *controller {
	t.Helper()
	c := &controller{t: t, cache: cache.NewSnapshotCache(false, cache.IDHash{}, nil)}
	c.Server = grpc.NewServer(grpc.Creds(credentials.NewTLS(&tls.Config{
		Certificates: []tls.Certificate{ca.Issue().TLS},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    ca.Pool,
		MinVersion:   tls.VersionTLS13,
	})))
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(c, server.NewServer(t.Context(), c.cache, server.CallbackFuncs{}))

	listener, err := net.Listen("tcp", addr)
	require.NoError(t, err)
	go func() { _ = c.Serve(listener) }() // Ends with Stop.
	t.Cleanup(c.Stop)
	return c
}

// publish replaces all the domains.
func (c *controller) publish(domains ...*rlsconfig.RateLimitConfig) {
	c.t.Helper()
	resources := map[resource.Type][]types.Resource{}
	for _, domain := range domains {
		resources[resource.RateLimitConfigType] = append(resources[resource.RateLimitConfigType], domain)
	}
	c.version++
	snapshot, err := cache.NewSnapshot(strconv.Itoa(c.version), resources)
	require.NoError(c.t, err)
	require.NoError(c.t, c.cache.SetSnapshot(c.t.Context(), "envoy-ratelimit", snapshot))
}
