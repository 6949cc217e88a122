package deploy

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"envoy-rls/internal/testenv"
	"envoy-rls/test/cluster"
)

// api has the namespace envoy-rls at the "restricted" Pod Security level, so a Deployment that breaks it gets a warning.
var api *cluster.Cluster

func TestMain(m *testing.M) {
	os.Exit(testenv.Main(func(tb testenv.TB) {
		api = cluster.Start(tb, "127.0.0.1")
		api.Define(tb, cluster.IstioDefinitions(tb))
		api.Define(tb, testenv.RepoPath(tb, "test/deploy/testdata/prometheus-operator.yaml"))
		api.Run(tb, `for name in envoy-rls istio-system shop envoy-gateway-system; do kubectl create namespace $name; done`)
		api.Run(tb, restrict(namespace))
		if m.Run() != 0 {
			tb.Fatalf("some tests failed")
		}
	}))
}

func restrict(namespace string) string {
	return "kubectl label namespace " + namespace + " pod-security.kubernetes.io/{enforce,warn}=restricted"
}

// tryApply has the API server validate manifests, and stores nothing.
func tryApply(t *testing.T, manifests string) (output string, err error) {
	t.Helper()
	return api.Try(t, "kubectl apply --server-side --dry-run=server --warnings-as-errors -f -", manifests)
}

// admitted returns the objects of manifests that the API server accepts.
func admitted(t *testing.T, manifests string) manifest {
	t.Helper()
	output, err := tryApply(t, manifests)
	require.NoError(t, err, "%s\nin:\n%s", output, manifests)
	return decode(t, manifests)
}

// The other tests are worth only as much as the server refuses.
func TestTheServerCatchesMistakes(t *testing.T) {
	t.Parallel()
	service, filters := testenv.RepoFile(t, "envoy/istio/envoy-rls.yaml"), testenv.RepoFile(t, "envoy/istio/envoy-filters.yaml")
	for _, c := range []struct{ manifests, right, wrong, message string }{
		{service, "volumeMounts", "volumemounts", "volumemounts"},
		{service, "runAsNonRoot: true", "runAsNonRoot: false", `PodSecurity "restricted`},
		{filters, "INSERT_BEFORE", "INSERT_AHEAD", "INSERT_AHEAD"},
	} {
		output, err := tryApply(t, testenv.Replace(t, c.manifests, c.right, c.wrong))
		require.Error(t, err, c.wrong)
		assert.Contains(t, output, c.message)
	}
}

func TestTheChartUpgradesFromTheRelease(t *testing.T) {
	t.Parallel()
	release := t.TempDir()
	api.Run(t, fmt.Sprintf("git archive %s deploy/helm | tar -xC %q", testenv.Release, release))
	api.Run(t, "kubectl create namespace upgraded && kubectl -n upgraded create serviceaccount default && "+restrict("upgraded"))
	helm := func(command, root, more string) (notes string) {
		notes = api.Run(t, fmt.Sprintf("helm %s envoy-rls %q/%s --namespace upgraded %s", command, root, chart, more))
		assert.NotContains(t, notes, "Warning")
		return notes
	}
	selector := func() string {
		return api.Run(t, "kubectl -n istio-system get envoyfilter envoy-rls.upgraded -o jsonpath={.spec.workloadSelector}")
	}

	helm("install", release, image+" --values "+release+"/deploy/helm/istio-values.yaml")
	helm("upgrade", ".", "--reuse-values")
	assert.JSONEq(t, `{"labels": {"istio": "ingressgateway"}}`, selector(), "the release's values select what they did")
	notes := helm("upgrade", ".", image+" --values deploy/helm/istio-values.yaml --set-file tables.customers=examples/customers/customers.csv")
	assert.Empty(t, selector())
	assert.Contains(t, notes, "config_dump")

	deployment, err := cluster.Get[appsv1.Deployment](api, "/apis/apps/v1/namespaces/upgraded/deployments/envoy-rls")
	require.NoError(t, err)
	assert.Equal(t, "envoy-rls-0.3.0", deployment.Labels["helm.sh/chart"])
	api.Run(t, `spec=$(kubectl -n upgraded get deploy envoy-rls -o jsonpath={.spec.template.spec})
		kubectl -n upgraded create -f - <<<'{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "admitted"}, "spec": '"$spec}"`)
	api.Run(t, "helm rollback envoy-rls 1 --namespace upgraded")
}
