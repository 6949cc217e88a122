package deploy

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	kubejson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"envoy-rls/internal/testenv"
)

// manifest is the objects of a YAML stream.
type manifest []metav1.Object

// custom is a custom resource.
type custom[Spec any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

// The Prometheus Operator's types are not imported. These have the fields that the chart sets.
type (
	serviceMonitor = custom[struct {
		JobLabel  string               `json:"jobLabel"`
		Selector  metav1.LabelSelector `json:"selector"`
		Endpoints []struct {
			Port     string `json:"port"`
			Path     string `json:"path"`
			Interval string `json:"interval"`
		} `json:"endpoints"`
	}]
	prometheusRule = custom[json.RawMessage]
)

func newObject(kind metav1.TypeMeta) metav1.Object {
	return map[string]metav1.Object{
		"v1 ConfigMap":                           new(corev1.ConfigMap),
		"v1 Namespace":                           new(corev1.Namespace),
		"v1 Service":                             new(corev1.Service),
		"apps/v1 Deployment":                     new(appsv1.Deployment),
		"autoscaling/v2 HorizontalPodAutoscaler": new(autoscalingv2.HorizontalPodAutoscaler),
		"networking.k8s.io/v1 NetworkPolicy":     new(networkingv1.NetworkPolicy),
		"policy/v1 PodDisruptionBudget":          new(policyv1.PodDisruptionBudget),

		"monitoring.coreos.com/v1 PrometheusRule":             new(prometheusRule),
		"monitoring.coreos.com/v1 ServiceMonitor":             new(serviceMonitor),
		"networking.istio.io/v1alpha3 EnvoyFilter":            new(envoyFilter),
		"gateway.envoyproxy.io/v1alpha1 BackendTrafficPolicy": new(backendTrafficPolicy),
	}[kind.APIVersion+" "+kind.Kind]
}

// decodeStrictly refuses what the API server's strict validation does: fields that are unknown, repeated, of the wrong
// type or in the wrong letter case.
func decodeStrictly[T any](document []byte, into T) error {
	asJSON, err := yaml.YAMLToJSONStrict(document)
	if err != nil {
		return err
	}
	problems, err := kubejson.UnmarshalStrict(asJSON, into)
	return errors.Join(append(problems, err)...)
}

func decodeObject(document []byte) (metav1.Object, error) {
	var kind metav1.TypeMeta
	if err := yaml.Unmarshal(document, &kind); err != nil {
		return nil, err
	}
	object := newObject(kind)
	if object == nil {
		return nil, fmt.Errorf("unknown kind %q in %q", kind.Kind, kind.APIVersion)
	}
	if err := decodeStrictly(document, object); err != nil {
		return nil, err
	}
	checkName := validation.IsDNS1123Subdomain
	if kind.Kind == "Service" {
		checkName = validation.IsDNS1035Label
	}
	if problems := checkName(object.GetName()); len(problems) > 0 {
		return nil, fmt.Errorf("name %q: %s", object.GetName(), problems[0])
	}
	return object, nil
}

func decode(t *testing.T, stream string) manifest {
	t.Helper()
	var m manifest
	for documents := kubeyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(stream))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return m
		}
		require.NoError(t, err)
		object, err := decodeObject(document)
		require.NoError(t, err, "in:\n%s", document)
		m = append(m, object)
	}
}

// read decodes files of the repository.
func read(t *testing.T, paths ...string) manifest {
	t.Helper()
	var m manifest
	for _, path := range paths {
		m = append(m, decode(t, testenv.RepoFile(t, path))...)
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

// The other tests are worth only as much as the decoder refuses.
func TestDecodingCatchesMistakes(t *testing.T) {
	service, _, _ := strings.Cut(testenv.RepoFile(t, "envoy/istio/envoy-rls.yaml"), "---")
	filter, actions, _ := strings.Cut(testenv.RepoFile(t, "envoy/istio/envoy-filters.yaml"), "---")
	for _, c := range []struct{ document, right, wrong, message string }{
		{service, "data:", "Data:", `unknown field "Data"`},
		{service, "apiVersion: v1", "apiVersion: v2", "unknown kind"},
		{service, "name: envoy-rls-rules", "name: Rules", "RFC 1123"},
		{filter, "subFilter", "subfilter", "subfilter"},
		{filter, "INSERT_BEFORE", "INSERT_AHEAD", "INSERT_AHEAD"},
		{filter, "failure_mode_deny", "failure_mode", "failure_mode"},
		{filter, "0.1s", "100ms", "100ms"},
		{filter, "domain: ingress", `domain: ""`, "RateLimit.Domain"},
		{actions, "descriptor_key: user", `descriptor_key: ""`, "DescriptorKey"},
	} {
		_, err := decodeObject([]byte(testenv.Replace(t, c.document, c.right, c.wrong)))
		require.ErrorContains(t, err, c.message)
	}
}
