package deploy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"envoy-rls/internal/testenv"
)

// Envoy Gateway's types come only with its whole module, whose requirements would raise the product's. These have the
// fields that envoy/gateway sets, as of its v1.9, and Kubernetes' own types wherever it uses them.
type (
	gatewayValues struct {
		Config struct {
			EnvoyGateway struct {
				RateLimit struct {
					Backend struct {
						Type  string `json:"type"`
						Redis struct {
							URL string `json:"url"`
						} `json:"redis"`
					} `json:"backend"`
					Timeout metav1.Duration `json:"timeout"`
				} `json:"rateLimit"`
				Provider struct {
					Type       string `json:"type"`
					Kubernetes struct {
						RateLimitDeployment gatewayDeployment `json:"rateLimitDeployment"`
					} `json:"kubernetes"`
				} `json:"provider"`
			} `json:"envoyGateway"`
		} `json:"config"`
	}
	gatewayDeployment struct {
		Replicas  int32 `json:"replicas"`
		Container struct {
			Image        string               `json:"image"`
			Env          []corev1.EnvVar      `json:"env"`
			VolumeMounts []corev1.VolumeMount `json:"volumeMounts"`
		} `json:"container"`
		Pod struct {
			Volumes []corev1.Volume `json:"volumes"`
		} `json:"pod"`
	}
	backendTrafficPolicy = custom[struct {
		TargetRefs []struct {
			Group string `json:"group"`
			Kind  string `json:"kind"`
			Name  string `json:"name"`
		} `json:"targetRefs"`
		RateLimit struct {
			Global struct {
				Rules []gatewayRule `json:"rules"`
			} `json:"global"`
		} `json:"rateLimit"`
	}]
	gatewayRule struct {
		ClientSelectors []struct {
			Headers []struct {
				Name string `json:"name"`
				Type string `json:"type"`
			} `json:"headers"`
		} `json:"clientSelectors"`
		Limit struct {
			Requests uint32 `json:"requests"`
			Unit     string `json:"unit"`
		} `json:"limit"`
	}
)

// test/dropin runs the overlay itself.
func TestEnvoyGatewayMountsTheOverlay(t *testing.T) {
	m := read(t, "envoy/gateway/overlay.yaml", "envoy/gateway/policy.yaml")
	assert.Len(t, only[*backendTrafficPolicy](t, m).Spec.RateLimit.Global.Rules, 2)

	var v gatewayValues
	require.NoError(t, decodeStrictly([]byte(testenv.RepoFile(t, "envoy/gateway/values.yaml")), &v))
	deployment := v.Config.EnvoyGateway.Provider.Kubernetes.RateLimitDeployment
	volume, mount := deployment.Pod.Volumes[0], deployment.Container.VolumeMounts[0]
	assert.Equal(t, volume.Name, mount.Name)
	assert.Contains(t, named[*corev1.ConfigMap](t, m, volume.ConfigMap.Name).Data, "overlay.yaml")
	assert.Equal(t, []corev1.EnvVar{{Name: "RLS_OVERLAY", Value: mount.MountPath + "/overlay.yaml"}}, deployment.Container.Env)
}
