//go:build image

package packaging

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

// buildah runs with a store of its own, and pulls nothing.
type buildah struct {
	t     *testing.T
	store string
}

func (b buildah) run(args ...string) string {
	b.t.Helper()
	store := []string{"--root", b.store + "/root", "--runroot", b.store + "/run", "--storage-driver", "vfs"}
	return strings.TrimSpace(run(b.t, testenv.RepoPath(b.t, "."), testenv.Program(b.t, "buildah"), append(store, args...)...))
}

// standIn makes an image that is empty but for the links to /usr that Debian 13 has.
func (b buildah) standIn(name string, config ...string) {
	b.t.Helper()
	container := b.run("from", "scratch")
	root := b.run("mount", container)
	for _, dir := range []string{"bin", "lib", "lib64"} {
		require.NoError(b.t, os.MkdirAll(filepath.Join(root, "usr", dir), 0o755))
		require.NoError(b.t, os.Symlink("usr/"+dir, filepath.Join(root, dir)))
	}
	require.NoError(b.t, os.Mkdir(filepath.Join(root, "tmp"), 0o755))
	b.run(append(append([]string{"config"}, config...), container)...)
	b.run("commit", "--rm", container, name)
}

// build builds the Dockerfile. The stand-in for Go's image gets its programs and modules from this machine.
func (b buildah) build() (image string) {
	bases := regexp.MustCompile(`(?m)^FROM (?:--\S+ )?(\S+)`).FindAllStringSubmatch(testenv.RepoFile(b.t, "Dockerfile"), -1)
	require.Len(b.t, bases, 2)
	run(b.t, testenv.RepoPath(b.t, "."), "go", "mod", "download")
	folders := strings.Fields(run(b.t, ".", "go", "env", "GOROOT", "GOMODCACHE", "GOCACHE"))
	b.standIn("docker.io/library/"+bases[0][1],
		"--env=PATH=/goroot/bin:/usr/bin", "--env=GOMODCACHE=/modules", "--env=GOCACHE=/cache", "--env=GOPROXY=off", "--env=HOME=/tmp")
	b.standIn(bases[1][1], "--user=65532")
	b.run("bud", "--isolation=chroot", "--pull-never", "--build-arg=VERSION=v7.8.9", "--tag=envoy-rls", "--volume=/usr:/usr:ro",
		"--volume=/etc/alternatives:/etc/alternatives:ro",
		"--volume="+folders[0]+":/goroot:ro", "--volume="+folders[1]+":/modules:ro", "--volume="+folders[2]+":/cache", ".")
	return "envoy-rls"
}

func TestImageRunsInPlaceOfTheReference(t *testing.T) {
	const user = 65534 // Envoy Gateway's, and not the image's
	b := buildah{t, t.TempDir()}
	image := b.build()
	var inspected struct {
		OCIv1 struct {
			Config struct {
				User       string
				Entrypoint []string
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(b.run("inspect", "--type=image", image)), &inspected))
	assert.Equal(t, "65532:65532", inspected.OCIv1.Config.User)

	root := b.run("mount", b.run("from", "--pull-never", image))
	require.NoError(t, os.CopyFS(filepath.Join(root, "data/ratelimit/config"), os.DirFS(testenv.RepoPath(t, "examples/limits"))))
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		info, _ := os.Stat(path)
		assert.Zero(t, info.Sys().(*syscall.Stat_t).Uid, path)
		assert.Zero(t, info.Mode().Perm()&0o022, "%s can be written", path)
		return err
	}))
	inImage := func(program string, args ...string) *exec.Cmd {
		return &exec.Cmd{
			Path: program, Args: append([]string{program}, args...), Dir: "/", Env: []string{},
			SysProcAttr: &syscall.SysProcAttr{Chroot: root, Credential: &syscall.Credential{Uid: user, Gid: user}},
		}
	}
	version := testenv.StartCmd(t, inImage(inspected.OCIv1.Config.Entrypoint[0], "version"))
	assert.Zero(t, version.Wait())
	assert.Contains(t, version.Output(), "v7.8.9")

	replica := &testenv.Service{GRPCAddr: testenv.FreeAddr(t), HTTPAddr: testenv.FreeAddr(t), AdminAddr: testenv.FreeAddr(t)}
	cmd := inImage("/bin/ratelimit")
	cmd.Env = []string{
		"RUNTIME_ROOT=/data", "RUNTIME_SUBDIRECTORY=ratelimit", "USE_STATSD=false",
		"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + testenv.StartRedis(t).Addr, "RLS_REDIS_TIMEOUT=20s", "RLS_DRAIN=0s",
	}
	for prefix, addr := range map[string]string{"": replica.HTTPAddr, "GRPC_": replica.GRPCAddr, "DEBUG_": replica.AdminAddr} {
		host, port, _ := net.SplitHostPort(addr)
		cmd.Env = append(cmd.Env, prefix+"HOST="+host, prefix+"PORT="+port)
	}
	replica.Process = testenv.StartCmd(t, cmd)
	replica.AwaitOK("http://" + replica.HTTPAddr + "/healthcheck")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", replica.Pid()))
	require.NoError(t, err)
	assert.Contains(t, string(status), fmt.Sprintf("Uid:\t%d", user))
	assertLimitsLogins(t, filepath.Join(root, "usr/bin/envoy-rls"), replica)
	assert.Zero(t, replica.Stop())
}
