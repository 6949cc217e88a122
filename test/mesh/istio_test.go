//go:build mesh

package mesh

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
	"envoy-rls/test/cluster"
)

// istioProxy fills in testdata/istio-proxy.yaml.
type istioProxy struct {
	Kind, Namespace, Name, Labels string
	Replicas                      int
}

// istio is a mesh with istiod, and the URLs of its proxies.
type istio struct {
	mesh
	classic, helm, gatewayAPI, sidecar []string
}

func startIstio(t *testing.T) istio {
	m := istio{mesh: start(t)}
	m.Define(t, cluster.IstioDefinitions(t))
	m.Define(t, cluster.Module(t, gatewayAPI)+"/config/crd/standard")
	m.run(`for name in istio-system istio-ingress shop; do kubectl create namespace $name; done
		kubectl get configmap backend -o jsonpath='{.data.envoy\.yaml}' | kubectl -n shop create configmap backend --from-file envoy.yaml=/dev/stdin`)

	istiod := exec.Command(given(t, "ISTIOD"), "discovery", "--kubeconfig", m.Kubeconfig, "--httpAddr=127.0.0.1:15014", "--httpsAddr=", "--secureGRPCAddr=",
		"--monitoringAddr=", "--ctrlz_port=0", "--meshConfig", testenv.TempFile(t, "mesh", "enableAutoMtls: false"+provider(t)))
	istiod.Dir, istiod.Env = t.TempDir(), []string{
		"PILOT_ENABLE_METADATA_EXCHANGE=false", "PILOT_ENABLE_ALPN_FILTER=false", // Plain Envoy lacks these filters.
		"VALIDATION_WEBHOOK_CONFIG_NAME=", "INJECTION_WEBHOOK_CONFIG_NAME=", "PILOT_ENABLE_AMBIENT=true",
		"PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER=false",
	}
	testenv.StartCmd(t, istiod).AwaitOK("http://127.0.0.1:15014/ready")

	// The labels are those that each way of installing a gateway gives.
	m.Apply(t, testenv.RepoFile(t, "test/mesh/testdata/istio-routes.yaml"))
	m.classic = m.startProxy(istioProxy{"router", "istio-system", "istio-ingressgateway", "{app: istio-ingressgateway, istio: ingressgateway}", 2})
	m.helm = m.startProxy(istioProxy{"router", "istio-ingress", "istio-ingress", "{app: istio-ingress, istio: ingress}", 1})
	m.gatewayAPI = m.startProxy(istioProxy{"router", "default", "edge", "{app: edge, gateway.networking.k8s.io/gateway-name: edge}", 1})
	m.sidecar = m.startProxy(istioProxy{"sidecar", "shop", "orders", "{app: orders}", 1})
	m.awaitFilterOn()
	return m
}

func (m istio) startProxy(p istioProxy) (urls []string) {
	var manifests strings.Builder
	require.NoError(m.t, template.Must(template.ParseFiles("testdata/istio-proxy.yaml")).Execute(&manifests, p))
	m.Apply(m.t, manifests.String())
	m.awaitRollout(p.Namespace, p.Name)
	return m.proxies(p.Namespace, "app="+p.Name)
}

func (m istio) gateways() []string { return slices.Concat(m.classic, m.helm, m.gatewayAPI) }

// awaitFilterOn waits until those proxies have the filter, by the command that the chart gives, and the others serve without.
func (m istio) awaitFilterOn(urls ...string) {
	m.t.Helper()
	notes := regexp.MustCompile(`GET '(.+)' \| grep -c (\S+)`).FindStringSubmatch(testenv.RepoFile(m.t, "deploy/helm/envoy-rls/templates/NOTES.txt"))
	require.Contains(m.t, m.commands("kubernetes.md", "pilot-agent"), notes[0])
	for _, url := range append(m.gateways(), m.sidecar...) {
		want := slices.Contains(urls, url)
		testenv.Eventually(m.t, fmt.Sprintf("%s to have the filter: %v", url, want), func() bool {
			dump, _ := testenv.Fetch(http.MethodGet, strings.Replace(url, ":8080", ":15000/", 1)+notes[1])
			return strings.Contains(dump.Body, notes[2]) == want && (want || ask(url, "anyone") == http.StatusOK)
		})
	}
}

// install installs the chart for one subtest.
func (m istio) install(flags string) {
	m.t.Helper()
	m.run(strings.Replace(strings.TrimSpace(m.commands("kubernetes.md", "istio-values.yaml")), "--values deploy/helm/istio-values.yaml", flags, 1))
}

// step runs a subtest, and then takes away whatever it has installed and counted.
func (m istio) step(name string, run func(t *testing.T, m istio)) {
	m.t.Run(name, func(t *testing.T) {
		m.mesh = m.in(t)
		run(t, m)
		m.run(`helm uninstall envoy-rls --namespace envoy-rls --ignore-not-found
			kubectl delete -f envoy/istio/ -f test/mesh/testdata/reference.yaml --ignore-not-found
			redis-cli -h "$(kubectl -n envoy-rls get service redis -o jsonpath={.spec.clusterIP})" flushall`)
		m.awaitFilterOn()
	})
}

const shippedValues = "--values deploy/helm/istio-values.yaml "

func TestIstio(t *testing.T) {
	m := startIstio(t)

	m.step("the chart limits gateways of all three kinds", func(t *testing.T, m istio) {
		m.follow("kubernetes.md", "istio-values.yaml")
		m.awaitFilterOn(m.gateways()...)
		m.awaitLimit(5, m.gateways()...)
		assert.Equal(t, "200\n200\n200\n200\n200\n429\n", m.follow("kubernetes.md", "curl", "GATEWAY="+strings.TrimPrefix(m.helm[0], "http://")))
		assert.Equal(t, passing(5), statuses(6, "one limit across two proxies", m.classic...))
		assert.Equal(t, passing(5), statuses(6, "and across all", m.gateways()...))
		assert.NotContains(t, statuses(9, "not a gateway", m.sidecar...), http.StatusTooManyRequests)
	})
	m.step("so do the manifests", func(t *testing.T, m istio) {
		m.follow("kubernetes.md", "kubectl apply -f envoy/istio/")
		m.awaitLimit(5, m.gateways()...)
		assert.Equal(t, passing(5), statuses(6, "u1", m.gateways()...))
	})
	for name, c := range map[string]struct {
		values string
		urls   []string
	}{
		"the classic gateway":  {"workloadLabels: {istio: ingressgateway}", m.classic},
		"a Helm-installed one": {"workloadLabels: {istio: ingress}", m.helm},
		"a Gateway API one":    {"namespace: default, targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}]", m.gatewayAPI},
		"a service's sidecars": {"namespace: shop, context: SIDECAR_INBOUND, workloadLabels: {app: orders}", m.sidecar},
	} {
		m.step("values select "+name, func(t *testing.T, m istio) {
			m.install(shippedValues + "--values " + testenv.TempFile(t, "values.yaml", "istio: {"+c.values+"}"))
			m.awaitFilterOn(c.urls...)
			m.awaitLimit(5, c.urls...)
		})
	}
	m.step("a reservation is settled at the cost in the response", func(t *testing.T, m istio) {
		m.install("--values deploy/helm/istio-reservation-values.yaml")
		m.awaitLimit(37, m.helm...) // A request needs 1,000 of the 10,000, and uses 250.
	})
	m.step("the quota filter", func(t *testing.T, m istio) {
		m.follow("quota-service.md", "istio-quota-values.yaml")
		testenv.Eventually(t, "the limit of 5 a second for an unknown tenant", func() bool {
			pause()
			return slices.Contains(statuses(20, "u1", m.sidecar...), http.StatusTooManyRequests)
		})
		for range 20 {
			assert.Equal(t, http.StatusOK, ask(m.sidecar[0], "u1", "x-tenant-id", "acme"))
		}
	})
	m.step("a client cannot choose its address", func(t *testing.T, m istio) { choosingAnAddress(t, m) })
	m.step("a waypoint is given the filter and its cluster", func(t *testing.T, m istio) { waypoint(t, m) })
	m.step("usage carries over from the reference", func(t *testing.T, m istio) {
		m.run("kubectl apply -f test/mesh/testdata/reference.yaml -f envoy/istio/envoy-filters.yaml")
		m.awaitLimit(5, m.classic...)
		assert.Equal(t, passing(5)[:3], statuses(3, "u1", m.classic...))

		m.run("kubectl config set-context --current --namespace envoy-rls")
		m.follow("migrating.md", "kubectl set image")
		m.run("kubectl config set-context --current --namespace default")
		m.awaitRollout("envoy-rls", "ratelimit")
		m.awaitLimit(5, m.classic...)
		assert.Equal(t, passing(2), statuses(3, "u1", m.classic...))
		assert.NotEmpty(t, testenv.Get(t, m.classic[0], "x-user-id", "u1").Header.Get("Retry-After"), "the reference sends none")
	})
}

// choosingAnAddress goes through a Service, which like a TCP load balancer adds no X-Forwarded-For.
func choosingAnAddress(t *testing.T, m istio) {
	m.install(shippedValues + "--values " + testenv.TempFile(t, "values.yaml",
		"rules: {ingress: {descriptors: [{key: remote_address, rate_limit: {requests_per_unit: 2, unit: year}}]}}"))
	m.awaitFilterOn(m.gateways()...)
	url := "http://" + m.run("kubectl -n istio-ingress get service istio-ingress -o jsonpath={.spec.clusterIP}") + ":8080"
	testenv.Eventually(t, "the address to be refused", func() bool { return ask(url, "u1") == http.StatusTooManyRequests })
	for i := range 6 {
		assert.Equal(t, http.StatusTooManyRequests, ask(url, "u1", "x-forwarded-for", fmt.Sprint("203.0.113.", i)))
	}
}
