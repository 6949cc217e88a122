package deploy

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/yaml"

	"envoy-rls/internal/testenv"
)

const (
	chart = "deploy/helm/envoy-rls"
	image = "--set=image.repository=registry.example.com/envoy-rls,image.tag=dev"
)

// helm runs a subcommand on the chart. Neither lint nor template talks to a cluster.
func helm(t *testing.T, subcommand string, args ...string) (output string, err error) {
	t.Helper()
	args = append([]string{subcommand, testenv.RepoPath(t, chart), "--namespace", namespace}, args...)
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "helm"), args...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	text, err := cmd.CombinedOutput()
	return string(text), err
}

// render lints the chart with these values, and has the API server validate what it gives for a release named envoy-rls.
func render(t *testing.T, args ...string) manifest {
	t.Helper()
	output, err := helm(t, "lint", slices.Concat([]string{"--strict", image}, args)...)
	require.NoError(t, err, output)
	output, err = helm(t, "template", slices.Concat([]string{"--name-template=envoy-rls", image}, args)...)
	require.NoError(t, err, output)
	m := admitted(t, output)
	checkWorkload(t, m)
	return m
}

func values(t *testing.T, text string) string {
	t.Helper()
	return "--values=" + testenv.TempFile(t, "values.yaml", text)
}

const leastValues = `
redis: {url: "redis://redis:6379"}
existingRulesConfigMap: mine
`

func TestDefaults(t *testing.T) {
	t.Parallel()
	m := render(t, values(t, leastValues))

	assert.Len(t, m, 4)
	assert.Empty(t, named[*corev1.Service](t, m, "envoy-rls").Spec.ClusterIP)
	assert.Equal(t, corev1.ClusterIPNone, named[*corev1.Service](t, m, "envoy-rls-headless").Spec.ClusterIP)
	assert.Equal(t, 1, only[*policyv1.PodDisruptionBudget](t, m).Spec.MaxUnavailable.IntValue())
	assert.EqualValues(t, 2, *only[*appsv1.Deployment](t, m).Spec.Replicas)
	assert.Equal(t, "registry.example.com/envoy-rls:dev", containerOf(t, m).Image)
	assert.Contains(t, containerOf(t, m).Args, "--admin-addr=127.0.0.1:6070")
	assert.Empty(t, only[*appsv1.Deployment](t, m).Spec.Template.Spec.ServiceAccountName)
}

func TestAServiceAccountOfOnesOwn(t *testing.T) {
	t.Parallel()
	m := render(t, values(t, leastValues), "--set=serviceAccount.name=mine")
	assert.Empty(t, all[*corev1.ServiceAccount](m))
	assert.Equal(t, "mine", only[*appsv1.Deployment](t, m).Spec.Template.Spec.ServiceAccountName)
}

func TestInlineTablesInstallUpToTheirBound(t *testing.T) {
	t.Parallel()
	table := func(kib int) string {
		var rows strings.Builder
		for i := uint32(0); rows.Len() < kib<<10; i++ {
			fmt.Fprintf(&rows, "customer-%08x,pro\n", i*2654435761)
		}
		return "--set-file=tables.customers=" + testenv.TempFile(t, "customers.csv", rows.String()[:kib<<10])
	}
	api.Run(t, "kubectl create namespace large")
	api.Run(t, fmt.Sprintf("helm install large %s --namespace large %s %s %s", chart, image, values(t, leastValues), table(750)))

	output, err := helm(t, "template", image, values(t, leastValues), table(751))
	require.Error(t, err)
	assert.Contains(t, output, "inline tables have 751 KiB, and a Helm release holds 750 KiB")
}

func TestEveryOption(t *testing.T) {
	t.Parallel()
	m := render(t, "--values=testdata/everything.yaml")
	deployment, container := only[*appsv1.Deployment](t, m), containerOf(t, m)

	t.Run("scaling", func(t *testing.T) {
		scaler := only[*autoscalingv2.HorizontalPodAutoscaler](t, m).Spec
		assert.Nil(t, deployment.Spec.Replicas, "each upgrade would undo the autoscaler's work")
		assert.Equal(t, deployment.Name, scaler.ScaleTargetRef.Name)
		assert.EqualValues(t, 1_000_000, scaler.MaxReplicas)
		assert.Contains(t, container.Args, "--replicas=3")
		assert.Equal(t, "25%", only[*policyv1.PodDisruptionBudget](t, m).Spec.MaxUnavailable.String())
	})
	t.Run("the pod", func(t *testing.T) {
		pod := deployment.Spec.Template
		assert.Contains(t, container.Args, "--drain=45s")
		assert.Greater(t, *pod.Spec.TerminationGracePeriodSeconds, int64(45))
		assert.EqualValues(t, 1_000_650_000, *pod.Spec.SecurityContext.RunAsUser)
		assert.Equal(t, "edge", pod.Labels["team"])
		assert.Equal(t, "false", pod.Annotations["sidecar.istio.io/inject"])
		assert.Equal(t, "critical", pod.Spec.PriorityClassName)
		assert.Equal(t, "edge", pod.Spec.NodeSelector["pool"])
		assert.Equal(t, "pull", pod.Spec.ImagePullSecrets[0].Name)
		assert.Equal(t, "before", pod.Spec.InitContainers[0].Name)
		assert.Equal(t, "beside", pod.Spec.Containers[1].Name)
		assert.Contains(t, container.Args, "--http-json=true")
		assert.Contains(t, named[*corev1.ServiceAccount](t, m, pod.Spec.ServiceAccountName).Annotations, "eks.amazonaws.com/role-arn")
		assert.Len(t, pod.Spec.Tolerations, 1)
		assert.NotNil(t, pod.Spec.Affinity.NodeAffinity)
		assert.Equal(t, "redis-ca", pod.Spec.Volumes[2].Secret.SecretName)
		assert.Equal(t, pod.Spec.Volumes[2].Name, container.VolumeMounts[2].Name)
	})
	t.Run("a port without peers has no rule, which would admit everyone", func(t *testing.T) {
		var ports []string
		for _, rule := range only[*networkingv1.NetworkPolicy](t, m).Spec.Ingress {
			assert.NotEmpty(t, rule.From)
			ports = append(ports, rule.Ports[0].Port.String())
		}
		assert.Equal(t, []string{"grpc", "http", "15008", "http"}, ports)
	})
	t.Run("tables come from a ConfigMap or a Secret", func(t *testing.T) {
		assert.Subset(t, container.Args, []string{
			"--table=blocked=/etc/envoy-rls/tables/blocked.csv", "--table=customers=/etc/envoy-rls/tables/customers.csv",
			"--list=blocked", "--column=customers:value=Account: ID",
		})
		sources := deployment.Spec.Template.Spec.Volumes[1].Projected.Sources
		assert.Equal(t, []string{"blocklists", "billing"}, []string{sources[0].ConfigMap.Name, sources[1].Secret.Name})
		assert.Equal(t, []corev1.KeyToPath{{Key: "blocked.csv", Path: "blocked.csv"}}, sources[0].ConfigMap.Items)
		assert.Equal(t, []corev1.KeyToPath{{Key: "export.csv", Path: "customers.csv"}}, sources[1].Secret.Items)
	})
	t.Run("each pod is scraped once", func(t *testing.T) {
		monitor, scraped := only[*serviceMonitor](t, m), 0
		assert.Equal(t, "prometheus", monitor.Labels["release"])
		for _, service := range all[*corev1.Service](m) {
			assert.Subset(t, service.Labels, monitor.Spec.Selector.MatchLabels)
			for _, port := range service.Spec.Ports {
				if port.Name == monitor.Spec.Endpoints[0].Port {
					scraped++
				}
			}
		}
		assert.Equal(t, 1, scraped)
	})
	t.Run("the alerts and the dashboard are the shipped ones", func(t *testing.T) {
		alerts, err := yaml.YAMLToJSON([]byte(testenv.RepoFile(t, "deploy/prometheus/alerts.yaml")))
		require.NoError(t, err)
		assert.JSONEq(t, string(alerts), string(only[*prometheusRule](t, m).Spec))
		assert.Equal(t, testenv.RepoFile(t, "deploy/grafana/dashboard.json"),
			named[*corev1.ConfigMap](t, m, "limits-dashboard").Data["envoy-rls.json"])
	})
	t.Run("Istio", func(t *testing.T) {
		filter := only[*envoyFilter](t, m)
		require.Len(t, filter.Spec.GetConfigPatches(), 1, "the actions are left to the user")
		patch := filter.Spec.GetConfigPatches()[0]
		assert.Equal(t, "shop", filter.Namespace)
		assert.Equal(t, "SIDECAR_INBOUND", patch.GetMatch().GetContext().String())
		config := patch.GetPatch().GetValue().GetFields()["typed_config"].GetStructValue().GetFields()
		assert.True(t, config["failure_mode_deny"].GetBoolValue())
		assert.Contains(t, config["rate_limit_service"].String(), "outbound|8081||limits.envoy-rls.svc.corp.internal")
	})
}

func TestLongestReleaseName(t *testing.T) {
	t.Parallel()
	m := render(t, values(t, leastValues), "--set=fullnameOverride="+strings.Repeat("a", 63))
	services := all[*corev1.Service](m)
	assert.NotEqual(t, services[0].Name, services[1].Name)
}

func TestWrongValuesAreNamed(t *testing.T) {
	t.Parallel()
	output, err := helm(t, "template")
	require.Error(t, err)
	for _, want := range []string{"set image.repository", "set either rules or", "set either redis.url or"} {
		assert.Contains(t, output, want)
	}

	for wrong, want := range map[string]string{
		`rules: {api: "domain: api"}`:                                       "set either rules or existingRulesConfigMap",
		`redis: {urlSecret: {name: redis}}`:                                 "set either redis.url or redis.urlSecret.name",
		`autoscaling: {enabled: true, minReplicas: 11}`:                     "minReplicas is above",
		`networkPolicy: {enabled: true}`:                                    "set networkPolicy.grpcFrom",
		`{networkPolicy: {enabled: true}, serviceMonitor: {enabled: true}}`: "set networkPolicy.httpFrom",
		`istio: {enabled: true, domain: api, context: SIDECAR_INBOUND}`:     "set istio.workloadLabels",
		`istio: {workloadLabels: {a: b}, targetRefs: [{kind: A, name: b}]}`: "set either istio.workloadLabels or",
		`tables: {customers: {key: a.csv}}`:                                 "customers",
		`istio: {enabled: true, workloadLabels: {app: shop}}`:               "set istio.domain",
		`istio: {timeout: 100ms}`:                                           "timeout",
		`serviceAccount: {annotations: {a: b}}`:                             "set serviceAccount.create",
		`replicaCount: 3`:                                                   "replicaCount",
		`extraEnv: [{name: SHADOW_MODE, value: true}]`:                      "extraEnv",

		// Helm would hand these on as false and 1.1.
		`rules: {api: {domain: api, descriptors: [{key: country, value: no}]}}`:                      "string",
		`rules: {api: {domain: api, descriptors: [{key: a, descriptors: [{key: v, value: 1.10}]}]}}`: "string",
	} {
		output, err := helm(t, "template", image, values(t, leastValues), values(t, wrong))
		require.Error(t, err, wrong)
		assert.Contains(t, output, want, wrong)
	}
}
