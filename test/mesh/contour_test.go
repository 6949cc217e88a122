//go:build mesh

package mesh

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/test/cluster"
)

// Contour is not run. Its own definitions validate the resources, and the check compares them with the rules.
func TestContourManifests(t *testing.T) {
	api := cluster.Start(t, nodeIP)
	api.Define(t, cluster.Module(t, contour)+"/examples/contour/01-crds.yaml")
	api.Run(t, "kubectl create namespace envoy-rls && kubectl create namespace projectcontour")
	output := mesh{api, t}.follow("kubernetes.md", "envoy/contour")
	assert.Contains(t, output, "httpproxy.projectcontour.io/backend created")
	assert.Contains(t, output, "extensionservice.projectcontour.io/envoy-rls created")

	output = mesh{api, t}.follow("authorization.md", "--for contour", "RULES="+rulesForBoth)
	assert.Contains(t, output, "extensionservice.projectcontour.io/envoy-rls configured")
}
