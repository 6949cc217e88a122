package deploy

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	istio "istio.io/api/networking/v1alpha3"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// manifest is the objects of a YAML stream.
type manifest []metav1.Object

// custom is a custom resource.
type custom[Spec any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

type (
	envoyFilter    = custom[*istio.EnvoyFilter]
	prometheusRule = custom[json.RawMessage]
	serviceMonitor = custom[struct {
		JobLabel  string
		Selector  metav1.LabelSelector
		Endpoints []struct{ Port, Path, Interval string }
	}]
)

func decode(t *testing.T, stream string) (m manifest) {
	t.Helper()
	for document := range strings.SplitSeq(strings.TrimPrefix(stream, "---\n"), "\n---\n") {
		var kind metav1.TypeMeta
		require.NoError(t, yaml.Unmarshal([]byte(document), &kind))
		object := map[string]metav1.Object{
			"ConfigMap": new(corev1.ConfigMap), "Namespace": new(corev1.Namespace), "Service": new(corev1.Service),
			"ServiceAccount": new(corev1.ServiceAccount), "Deployment": new(appsv1.Deployment), "HorizontalPodAutoscaler": new(autoscalingv2.HorizontalPodAutoscaler),
			"NetworkPolicy": new(networkingv1.NetworkPolicy), "PodDisruptionBudget": new(policyv1.PodDisruptionBudget),
			"PrometheusRule": new(prometheusRule), "ServiceMonitor": new(serviceMonitor), "EnvoyFilter": new(envoyFilter),
		}[kind.Kind]
		require.NoError(t, yaml.UnmarshalStrict([]byte(document), object), document)
		m = append(m, object)
	}
	return m
}

func all[T metav1.Object](m manifest) []T {
	var found []T
	for _, object := range m {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func only[T metav1.Object](t *testing.T, m manifest) T {
	t.Helper()
	found := all[T](m)
	require.Len(t, found, 1)
	return found[0]
}

func named[T metav1.Object](t *testing.T, m manifest, name string) (object T) {
	t.Helper()
	for _, object := range all[T](m) {
		if object.GetName() == name {
			return object
		}
	}
	t.Fatalf("there is no %T named %q", object, name)
	return object
}
