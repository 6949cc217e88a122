package packaging

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

// run runs a program in dir and returns its standard output.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, output, &stderr)
	return string(output)
}

// assertLimitsLogins calls a replica that serves the example rules.
func assertLimitsLogins(t *testing.T, binary string, replica *testenv.Service) {
	t.Helper()
	var exitCodes []int
	for range 6 {
		call := testenv.Start(t, binary, "call", "--addr", replica.GRPCAddr, "api", "path=/login,address=192.0.2.1")
		exitCodes = append(exitCodes, call.Wait())
	}
	assert.Equal(t, []int{0, 0, 0, 0, 0, 1}, exitCodes)
}

// assertWorksFromHere runs binary on the example rules under the working directory.
func assertWorksFromHere(t *testing.T, binary, version string) {
	t.Helper()
	assert.Contains(t, run(t, ".", binary, "version"), version)
	replica := testenv.StartServiceWith(t, testenv.ServiceOptions{Binary: binary, Args: []string{"--config", "examples/limits"}})
	assertLimitsLogins(t, binary, replica)
}

func TestArchiveWorksOutsideTheCheckout(t *testing.T) {
	dist := t.TempDir()
	run(t, testenv.RepoPath(t, "."), "make", "dist", "DIST="+dist, "VERSION=v1.2.3", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	t.Chdir(dist)

	name := fmt.Sprintf("envoy-rls_v1.2.3_%s_%s", runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(name + ".tar.gz")
	require.NoError(t, err)
	checksums, err := os.ReadFile("checksums.txt")
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name), string(checksums))

	run(t, ".", "tar", "-xzf", name+".tar.gz")
	t.Chdir(name)
	assert.FileExists(t, "rls-bench")
	build, err := buildinfo.ReadFile("envoy-rls")
	require.NoError(t, err)
	assert.Contains(t, build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"})
	assertWorksFromHere(t, "./envoy-rls", "v1.2.3")
}

func TestAReleasedChartRunsItsImage(t *testing.T) {
	dist := t.TempDir()
	run(t, testenv.RepoPath(t, "."), "make", "chart", "DIST="+dist, "VERSION=v1.2.3", "IMAGE=registry.example.com/team/limits")
	manifests := run(t, dist, testenv.Program(t, "helm"), "template", "envoy-rls-1.2.3.tgz",
		"--set=redis.url=redis://redis:6379,existingRulesConfigMap=mine")
	assert.Contains(t, manifests, `image: "registry.example.com/team/limits:v1.2.3"`)
}

func TestInstallFromAClone(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	run(t, ".", "git", "clone", "--quiet", "--depth=1", "file://"+testenv.RepoPath(t, "."), clone)
	t.Chdir(clone)
	run(t, ".", "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "tag", "--no-sign", "-m", "test", "v4.5.6")
	run(t, ".", "make", "install", "GOBIN="+bin)
	assertWorksFromHere(t, filepath.Join(bin, "envoy-rls"), "v4.5.6")
}
