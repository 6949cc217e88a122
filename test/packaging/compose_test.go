package packaging

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"envoy-rls/internal/testenv"
)

type composeService struct {
	Command []string
	Build   struct{ Context string }
	Deploy  struct{ Replicas int }
	Volumes []struct{ Source, Target string }
	Ports   []struct {
		HostIP string `yaml:"host_ip"`
	}
	Healthcheck struct{ Test []string }
	DependsOn   map[string]struct{ Condition string } `yaml:"depends_on"`
}

// No container runs here. The test shows that Compose accepts the file, that
// what the file names exists, and that the program works with its command.
func TestComposeFile(t *testing.T) {
	config := run(t, ".", testenv.Program(t, "docker-compose"), "--file", testenv.RepoPath(t, "examples/docker-compose.yaml"), "config")
	var project struct{ Services map[string]composeService }
	require.NoError(t, yaml.Unmarshal([]byte(config), &project))

	for name, service := range project.Services {
		for _, volume := range service.Volumes {
			_, err := os.Stat(volume.Source)
			assert.NoError(t, err, name)
		}
		for _, port := range service.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
		}
	}
	for name, earlier := range map[string]string{"envoy-a": "envoy-rls", "envoy-b": "envoy-rls", "envoy-rls": "redis"} {
		assert.Equal(t, "service_healthy", project.Services[name].DependsOn[earlier].Condition, name)
		require.NotEmpty(t, project.Services[earlier].Healthcheck.Test, earlier)
	}
	rls := project.Services["envoy-rls"]
	assert.Equal(t, 2, rls.Deploy.Replicas)
	assert.FileExists(t, filepath.Join(rls.Build.Context, "Dockerfile"))

	require.Equal(t, "serve", rls.Command[0])
	onThisHost := strings.NewReplacer(rls.Volumes[0].Target, rls.Volumes[0].Source, "redis:6379", testenv.StartRedis(t).Addr)
	args := []string{"--redis-timeout", "20s"}
	for _, arg := range rls.Command[1:] {
		args = append(args, onThisHost.Replace(arg))
	}
	replica := testenv.StartService(t, args...)
	assertLimitsLogins(t, testenv.Binary(t), replica)
	require.Equal(t, []string{"CMD", "/bin/envoy-rls"}, rls.Healthcheck.Test[:2])
	run(t, ".", testenv.Binary(t), append(rls.Healthcheck.Test[2:], "--addr", replica.HTTPAddr)...)
}
