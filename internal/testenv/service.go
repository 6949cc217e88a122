package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
)

// built remembers this test process's one build of the binary.
var built struct {
	once sync.Once
	err  error
}

// Binary returns the path of the envoy-rls program: $ENVOY_RLS_BINARY if set,
// else bin/test/envoy-rls, brought up to date.
func Binary(tb TB) string {
	tb.Helper()
	if path := os.Getenv("ENVOY_RLS_BINARY"); path != "" {
		return path
	}
	root, path := RepoPath(tb, "."), RepoPath(tb, "bin/test/envoy-rls")
	built.once.Do(func() { built.err = build(root, path) })
	must(tb, built.err)
	return path
}

// build locks the output folder, so that of the test packages running side by
// side one links the binary and the others find it up to date.
func build(root, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", dir.Name(), err)
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/envoy-rls")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// Service is one replica of envoy-rls.
type Service struct {
	*Process
	GRPCAddr, HTTPAddr, AdminAddr string // host:port

	binary    string
	args, env []string
}

// ServiceOptions says how to start a replica.
type ServiceOptions struct {
	Binary string   // default: [Binary]
	Args   []string // flags of serve, which win over the defaults
	Env    []string // NAME=value; the whole environment, nothing is inherited
}

// StartService runs "envoy-rls serve" with args, on free ports and with no
// drain period, and waits until /healthcheck answers 200.
func StartService(tb TB, args ...string) *Service {
	tb.Helper()
	return StartServiceWith(tb, ServiceOptions{Args: args})
}

// StartServiceWith is [StartService] with an environment or another binary.
func StartServiceWith(tb TB, options ServiceOptions) *Service {
	tb.Helper()
	s := &Service{
		GRPCAddr: FreeAddr(tb), HTTPAddr: FreeAddr(tb), AdminAddr: FreeAddr(tb),
		binary: options.Binary,
		env:    append([]string{}, options.Env...), // Nil would inherit.
	}
	if s.binary == "" {
		s.binary = Binary(tb)
	}
	s.args = append([]string{
		"serve", "--drain", "0s",
		"--grpc-addr", s.GRPCAddr, "--http-addr", s.HTTPAddr, "--admin-addr", s.AdminAddr,
	}, options.Args...)
	s.start(tb)
	return s
}

// Restart kills the replica if it runs and starts another on the same ports.
func (s *Service) Restart() {
	s.tb.Helper()
	s.Kill()
	s.start(s.tb)
}

// Metrics returns the text of /metrics.
func (s *Service) Metrics() string {
	s.tb.Helper()
	return Get(s.tb, "http://"+s.HTTPAddr+"/metrics").Body
}

func (s *Service) start(tb TB) {
	tb.Helper()
	cmd := exec.Command(s.binary, s.args...)
	cmd.Env = s.env
	s.Process = StartCmd(tb, cmd)
	s.AwaitOK("http://" + s.HTTPAddr + "/healthcheck")
}
