//go:build mesh

package mesh

import (
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"envoy-rls/internal/testenv"
)

const serviceCluster = "outbound|8081||envoy-rls.envoy-rls.svc.cluster.local"

// startWaypoint returns what reads istiod's resources for one. Plain Envoy cannot run those, so no request is sent.
func startWaypoint(t *testing.T, m istio) (given func(kind string) (encoded string)) {
	m.Apply(t, testenv.RepoFile(t, "test/mesh/testdata/waypoint.yaml"))
	const labels = `{"app": "waypoint", "gateway.networking.k8s.io/gateway-name": "waypoint", "gateway.istio.io/managed": "istio.io-mesh-controller"}`
	m.startProxy(istioProxy{"waypoint", "shop", "waypoint", labels, 1})
	pod, node := m.pods("shop", "app=waypoint")[0], new(corev3.Node)
	require.NoError(t, protojson.Unmarshal([]byte(`{"id": "waypoint~`+pod.Status.PodIP+`~`+pod.Name+`.shop~shop.svc.cluster.local",
		"metadata": {"NAMESPACE": "shop", "CLUSTER_ID": "Kubernetes", "ISTIO_VERSION": "1.31.0", "LABELS": `+labels+`}}`), node))
	ads := discoveryv3.NewAggregatedDiscoveryServiceClient(testenv.Dial(t, "127.0.0.1:15010"))
	// Names stand as plain text in the encoded resources.
	given = func(kind string) (encoded string) {
		stream, err := ads.StreamAggregatedResources(t.Context())
		require.NoError(t, err)
		require.NoError(t, stream.Send(&discoveryv3.DiscoveryRequest{Node: node, TypeUrl: kind}))
		response, err := stream.Recv()
		require.NoError(t, err)
		for _, r := range response.GetResources() {
			encoded += string(r.GetValue())
		}
		return encoded
	}

	testenv.Eventually(t, "the waypoint to serve carts", func() bool {
		pause()
		return strings.Contains(given(resource.ListenerType), "carts.shop.svc.cluster.local")
	})
	return given
}

func waypoint(t *testing.T, m istio) {
	given := startWaypoint(t, m)
	assert.NotContains(t, given(resource.ListenerType), serviceCluster)
	m.install("--values deploy/helm/istio-waypoint-values.yaml")
	testenv.Eventually(t, "the filter, its actions and its cluster", func() bool {
		pause()
		listeners := given(resource.ListenerType)
		return strings.Contains(listeners, serviceCluster) && strings.Contains(listeners, "x-user-id") && strings.Contains(given(resource.ClusterType), serviceCluster)
	})
	m.awaitFilterOn()
}
