//go:build mesh

package mesh

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

const (
	rulesForBoth = "test/mesh/testdata/limits.yaml"
	installChart = "helm upgrade --install envoy-rls deploy/helm/envoy-rls --namespace envoy-rls --wait " +
		"--set image.repository=registry.example.com/envoy-rls,image.tag=dev,redis.url=redis://redis:6379,drainSeconds=0 "
	installRules = installChart + "--set-file rules.mesh=" + rulesForBoth

	// patient keeps a stall of a busy machine from letting a request through.
	patient = ` | sed -E 's/timeout: "?(0.1s|100ms)"?/timeout: 5s/'`
)

func generate(flags string) string {
	return "envoy-rls generate --config " + rulesForBoth + " " + flags + patient
}

// provider is the meshConfig that the manual gives for the authorization API.
func provider(t *testing.T) string {
	_, rest, _ := strings.Cut(testenv.RepoFile(t, "docs/authorization.md"), "meshConfig:\n")
	text, _, _ := strings.Cut(rest, "```")
	assert.Contains(t, text, "extensionProviders")
	return strings.ReplaceAll("\n"+testenv.Replace(t, text, "0.1s", "5s"), "\n  ", "\n")
}

// addressCannotBeChosen uses up the budget of the address from which all tests' requests come.
func addressCannotBeChosen(t *testing.T, url string) {
	var got []int
	for i := range 3 {
		got = append(got, ask(url+"/by-address", "", "x-forwarded-for", fmt.Sprint("203.0.113.", i)))
	}
	assert.Equal(t, passing(2), got)
}

// serviceIsGone shows that requests pass without it.
func (m mesh) serviceIsGone(url, spentUser string) {
	m.run("kubectl -n envoy-rls scale deploy/envoy-rls --replicas 0")
	m.awaitRollout("envoy-rls", "envoy-rls")
	assert.Equal(m.t, http.StatusOK, ask(url, spentUser))
}

func TestIstioFromGenerate(t *testing.T) {
	m := startIstio(t)

	m.step("the manual's way in", func(t *testing.T, m istio) {
		m.follow("kubernetes.md", "--for helm")
		m.awaitFilterOn(m.gateways()...)
		m.awaitLimit(5, m.gateways()...)
		assert.Equal(t, "200\n200\n200\n200\n200\n429\n", m.follow("kubernetes.md", "curl", "GATEWAY="+strings.TrimPrefix(m.helm[0], "http://")))
	})
	m.step("one list limits two gateways, by the chart", func(t *testing.T, m istio) {
		const data = "test/generated/testdata/"
		m.run("envoy-rls generate --config " + data + "api.yaml --for helm --selector istio=ingressgateway" + patient + " | " + installChart +
			"--values - --set-file tables.keys=" + data + "keys.csv,tables.orgs=" + data + "orgs.csv,tables.blocked=" + data + "blocked.csv")
		m.awaitFilterOn(m.classic...)
		send := func(n int, method, path, key string) int {
			request, err := http.NewRequest(method, m.classic[n%2]+path, strings.NewReader(`{"max_tokens":1}`))
			require.NoError(t, err)
			request.Header.Set("x-api-key", key)
			response, err := http.DefaultClient.Do(request)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			return response.StatusCode
		}
		series := func(count int, method, path, key string) (all []int) {
			for n := range count {
				all = append(all, send(n, method, path, key))
				if method == http.MethodPost {
					pause() // for its settle
				}
			}
			return all
		}
		for n := range 2 {
			testenv.Eventually(t, "the gateway to reach the service", func() bool {
				return slices.Contains(series(22, http.MethodGet, "/", ""), http.StatusTooManyRequests) && send(n, http.MethodGet, "/", "") == http.StatusTooManyRequests
			})
		}
		assert.Equal(t, passing(20), slices.Concat(series(15, http.MethodGet, "/", "ash-1"), series(6, http.MethodGet, "/", "ash-2")))
		assert.Equal(t, passing(4)[:4], series(4, http.MethodPost, "/reports/7/export", "birch-1"), "each frees its place")
		assert.Equal(t, passing(6)[:6], series(6, http.MethodPost, "/login", "birch-1"), "none fails")
		assert.Equal(t, passing(2), series(3, http.MethodPost, "/v1/ask", "cedar-1"), "each costs a million")
	})
	m.step("an EnvoyFilter for sidecars", func(t *testing.T, m istio) {
		filter := generate("--for istio --proxy sidecar --namespace shop --selector app=orders")
		m.run(installRules + "\n" + filter + " | kubectl apply -f -")
		m.awaitLimit(5, m.sidecar...)
		addressCannotBeChosen(t, m.sidecar[0])
		m.run(filter + " | kubectl delete -f -")
	})
	m.step("authorization, with no EnvoyFilter", func(t *testing.T, m istio) {
		m.run(installRules)
		m.follow("authorization.md", "--for istio", "RULES="+rulesForBoth)
		m.run(generate("--for istio --via authz --gateway edge") + " | kubectl apply -f -")
		m.run(generate("--for istio --via authz --proxy sidecar --namespace shop --selector app=orders") + " | kubectl apply -f -")
		all := slices.Concat(m.classic, m.gatewayAPI, m.sidecar)
		m.awaitLimit(5, all...)
		assert.Empty(t, m.run("kubectl get envoyfilters --all-namespaces -o name"))
		assert.Equal(t, passing(5), statuses(6, "u1", all...))
		assert.NotEmpty(t, testenv.Get(t, m.sidecar[0], "x-user-id", "u1", "x-user-id", "another").Header.Get("Retry-After"))
		assert.Equal(t, "4", testenv.Get(t, m.classic[0], "x-user-id", "u\xff").Header.Get("RateLimit-Remaining"))
		assert.Equal(t, http.StatusOK, ask(m.helm[0], "u1"), "it is not selected")
		addressCannotBeChosen(t, m.sidecar[0])

		filter := generate("--for istio --selector istio=ingress")
		m.run(filter + " | kubectl apply -f -")
		m.awaitLimit(5, m.helm...)
		assert.Equal(t, passing(5), statuses(6, "by both APIs", m.helm[0], m.classic[0]))
		m.serviceIsGone(m.classic[0], "u1")
		m.run(filter + " | kubectl delete -f -\nkubectl delete authorizationpolicies --all --all-namespaces")
	})
	m.step("authorization by the chart, and at a waypoint", func(t *testing.T, m istio) {
		m.run(generate("--for helm --via authz --selector istio=ingress") + " | " + installChart + "--values -")
		m.awaitLimit(5, m.helm...)

		given := startWaypoint(t, m)
		assert.NotContains(t, given(resource.ListenerType), serviceCluster)
		m.run(generate("--for istio --via authz --proxy waypoint --namespace shop") + " | kubectl apply -f -")
		testenv.Eventually(t, "the waypoint's filter and its cluster", func() bool {
			pause()
			listeners := given(resource.ListenerType)
			return strings.Contains(listeners, "ExtAuthz") && strings.Contains(listeners, serviceCluster) && strings.Contains(given(resource.ClusterType), serviceCluster)
		})
	})
}

func TestEnvoyGatewayFromGenerate(t *testing.T) {
	g := startGateway(t, "")
	g.run(installRules)
	g.run("RULES=" + rulesForBoth + "\n" + testenv.Replace(t, g.commands("authorization.md", "--for envoy-gateway"), " | kubectl", patient+" | kubectl"))
	g.awaitLimit(5, g.urls...)
	assert.Equal(t, passing(5), statuses(6, "u1", g.urls...))
	assert.NotEmpty(t, testenv.Get(t, g.urls[0], "x-user-id", "u1").Header.Get("Retry-After"))
	assert.Equal(t, "4", testenv.Get(t, g.urls[0], "x-user-id", "u2").Header.Get("RateLimit-Remaining"))
	addressCannotBeChosen(t, g.urls[0])
	g.serviceIsGone(g.urls[0], "u1")
}
