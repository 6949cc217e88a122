//go:build mesh

package mesh

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
	"envoy-rls/test/cluster"
)

const gatewaySystem = "envoy-gateway-system"

// gateway is a mesh with Envoy Gateway.
type gateway struct {
	mesh
	chart string
	urls  []string // of its two proxies
}

// withReference has Envoy Gateway run its own rate limit service, which is the reference.
const withReference = `--set config.envoyGateway.extensionApis.enableLua=true \
	--set-json 'config.envoyGateway.rateLimit={"backend": {"type": "Redis", "redis": {"url": "redis.envoy-rls:6379"}}, "timeout": "1s"}'`

// startGateway installs Envoy Gateway, with further flags for Helm.
func startGateway(t *testing.T, flags string) gateway {
	g := gateway{mesh: start(t), chart: t.TempDir()}
	g.run(fmt.Sprintf(`cp -r --no-preserve=mode %q/charts/gateway-helm/. %q
		sed 's|${GatewayImage}|docker.io/envoyproxy/gateway:given|; s|${GatewayImagePullPolicy}|Never|' %[2]q/values.tmpl.yaml >%[2]q/values.yaml
		helm install eg %[2]q --namespace envoy-gateway-system --create-namespace --wait %[3]s`,
		cluster.Module(t, envoyGateway), g.chart, flags))
	g.Apply(t, testenv.RepoFile(t, "test/mesh/testdata/gateway-routes.yaml"))
	g.awaitRollout(gatewaySystem, "proxy")
	g.urls = g.proxies(gatewaySystem, "app.kubernetes.io/component=proxy")
	return g
}

func (g gateway) at(path string) []string { return []string{g.urls[0] + path, g.urls[1] + path} }

// underTraffic makes a change while ever new users send requests, all of which must pass.
func (g gateway) underTraffic(change func()) {
	done := make(chan struct{})
	var changed atomic.Bool
	go func() {
		defer close(done)
		for i := 0; !changed.Load(); i++ {
			assert.Equal(g.t, http.StatusOK, ask(g.urls[i%2], fmt.Sprint("bystander-", time.Now().UnixNano())))
			time.Sleep(20 * time.Millisecond)
		}
	}()
	defer func() {
		changed.Store(true)
		<-done
	}()
	change()
}

func TestEnvoyGateway(t *testing.T) {
	g := startGateway(t, withReference)
	step := func(name string, run func(t *testing.T, g gateway)) {
		if !t.Run(name, func(t *testing.T) { run(t, gateway{g.in(t), g.chart, g.urls}) }) {
			t.FailNow() // Each step builds on the last.
		}
	}

	step("usage carries over from the reference", func(t *testing.T, g gateway) {
		g.run("kubectl apply -f test/mesh/testdata/gateway-shared.yaml")
		g.awaitLimit(5, g.at("/left")...)
		assert.Equal(t, passing(5)[:3], statuses(3, "u1", g.at("/left")...))

		g.run("VERSION=v0.0.0-latest\n" + testenv.Replace(t, g.commands("kubernetes.md", "helm upgrade eg"), "oci://docker.io/envoyproxy/gateway-helm", g.chart))
		g.run("kubectl -n envoy-gateway-system wait deploy/envoy-ratelimit --timeout 2m --for 'jsonpath={.spec.template.spec.containers[0].image}=" + ourImage + "'")
		g.awaitRollout(gatewaySystem, "envoy-ratelimit")
		g.awaitLimit(5, g.at("/left")...)
		assert.Equal(t, passing(2), statuses(3, "u1", g.at("/left")...))
	})
	step("the shipped policy", func(t *testing.T, g gateway) {
		g.awaitLimit(5, g.urls...)
		assert.Equal(t, passing(5), statuses(6, "u2", g.urls...))
		assert.NotEmpty(t, testenv.Get(t, g.urls[0], "x-user-id", "u2").Header.Get("Retry-After"))
	})
	step("a shared rule", func(t *testing.T, g gateway) {
		assert.Equal(t, passing(5), statuses(6, "u3", g.urls[0]+"/left", g.urls[1]+"/right"))
	})
	step("a cost from the response", func(t *testing.T, g gateway) {
		g.run("kubectl apply -f test/mesh/testdata/gateway-cost.yaml")
		g.awaitLimit(4, g.at("/chat")...) // Each uses 250 of 1,000.
	})
	step("a policy that is edited under traffic", func(t *testing.T, g gateway) {
		assert.Equal(t, passing(5), statuses(6, "u4", g.at("/left")...))
		g.underTraffic(func() {
			g.Apply(t, testenv.Replace(t, testenv.RepoFile(t, "test/mesh/testdata/gateway-shared.yaml"), "requests: 5", "requests: 8"))
			g.awaitLimit(8, slices.Concat(g.at("/left"), g.at("/right"))...)
		})
		assert.Equal(t, passing(2), statuses(3, "u4", g.at("/left")...), "its six requests still count")
	})
	step("a restart of the controller", func(t *testing.T, g gateway) {
		g.underTraffic(func() {
			g.run("kubectl -n envoy-gateway-system scale deploy/envoy-gateway --replicas 0")
			g.awaitRollout(gatewaySystem, "envoy-gateway")
			assert.Equal(t, passing(8), statuses(9, "u5", g.at("/left")...), "the rules outlive it")
			g.run("kubectl apply -f test/mesh/testdata/gateway-shared.yaml && kubectl -n envoy-gateway-system scale deploy/envoy-gateway --replicas 1")
			g.awaitLimit(5, g.at("/left")...)
		})
		assert.Equal(t, passing(0), statuses(1, "u5", g.at("/left")...))
	})
	step("the overlay's failure mode", func(t *testing.T, g gateway) {
		g.run("kubectl -n envoy-rls scale deploy/redis --replicas 0")
		g.awaitRollout("envoy-rls", "redis")
		got := statuses(20, "u6", g.urls...)
		passed := strings.Count(fmt.Sprint(got), "200")
		assert.Contains(t, []int{3, 6}, passed, "each of two replicas that is asked admits its share of 5: %v", got)
		assert.Equal(t, 20-passed, strings.Count(fmt.Sprint(got), "429"))
	})
}
