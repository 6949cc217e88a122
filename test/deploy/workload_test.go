package deploy

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"

	"envoy-rls/internal/testenv"
	"envoy-rls/test/kube"
)

// Where the examples put the service, and where they look for Redis from there.
const (
	namespace = "envoy-rls"
	redisAddr = "redis:6379"
)

func containerOf(t *testing.T, m manifest) corev1.Container {
	t.Helper()
	containers := only[*appsv1.Deployment](t, m).Spec.Template.Spec.Containers
	require.NotEmpty(t, containers)
	return containers[0]
}

// checkWorkload checks what the API server does not: that each selector finds the pods, and that each port is one of theirs.
func checkWorkload(t *testing.T, m manifest) {
	t.Helper()
	deployment, container := only[*appsv1.Deployment](t, m), containerOf(t, m)
	selectsPods := func(selector map[string]string) {
		assert.NotEmpty(t, selector)
		assert.Subset(t, deployment.Spec.Template.Labels, selector)
	}
	var ports []string
	for _, port := range container.Ports {
		ports = append(ports, port.Name)
	}

	selectsPods(deployment.Spec.Selector.MatchLabels)
	for _, service := range all[*corev1.Service](m) {
		selectsPods(service.Spec.Selector)
		for _, port := range service.Spec.Ports {
			assert.Contains(t, ports, port.TargetPort.String())
		}
	}
	for _, budget := range all[*policyv1.PodDisruptionBudget](m) {
		selectsPods(budget.Spec.Selector.MatchLabels)
	}
	for _, policy := range all[*networkingv1.NetworkPolicy](m) {
		selectsPods(policy.Spec.PodSelector.MatchLabels)
	}
}

// startPod runs the manifest's Deployment with its arguments, environment and ConfigMaps, and waits for its probes.
// secrets holds values by "name/key".
func startPod(t *testing.T, m manifest, redis *testenv.Redis, secrets map[string]string) *kube.Pod {
	t.Helper()
	pod, container := kube.NewPod(t, redisAddr, redis.Addr), containerOf(t, m)
	mountConfigMaps(t, pod, m)

	// These are the defaults, which the pod can move only if they are spelled out. Flags win over them.
	env := []string{"RLS_GRPC_ADDR=:8081", "RLS_HTTP_ADDR=:8080", "RLS_ADMIN_ADDR=:6070", "RLS_REDIS_TIMEOUT=20s"}
	for _, variable := range container.Env {
		if source := variable.ValueFrom; source != nil {
			key := source.SecretKeyRef.Name + "/" + source.SecretKeyRef.Key
			require.Contains(t, secrets, key)
			variable.Value = secrets[key]
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	pod.Start(append([]string{"/bin/envoy-rls"}, container.Args...), env)

	for _, probe := range []*corev1.Probe{container.ReadinessProbe, container.LivenessProbe} {
		if probe != nil {
			pod.AwaitOK("http://" + pod.Addr(portNamed(t, container, probe.HTTPGet.Port.String())) + probe.HTTPGet.Path)
		}
	}
	return pod
}

func mountConfigMaps(t *testing.T, pod *kube.Pod, m manifest) {
	t.Helper()
	volumes := only[*appsv1.Deployment](t, m).Spec.Template.Spec.Volumes
	for _, mount := range containerOf(t, m).VolumeMounts {
		i := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		require.NotEqual(t, -1, i, "there is no volume %q", mount.Name)
		if volume := volumes[i]; volume.Projected != nil {
			pod.Mount(mount.MountPath, named[*corev1.ConfigMap](t, m, volume.Projected.Sources[0].ConfigMap.Name).Data)
		} else {
			pod.Mount(mount.MountPath, named[*corev1.ConfigMap](t, m, volume.ConfigMap.Name).Data)
		}
	}
}

func portNamed(t *testing.T, container corev1.Container, name string) int {
	t.Helper()
	i := slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == name })
	require.NotEqual(t, -1, i, "there is no port %q", name)
	return int(container.Ports[i].ContainerPort)
}
