package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"

	"envoy-rls/internal/gctune"
	"envoy-rls/internal/rls"
	"envoy-rls/internal/testenv"
	"envoy-rls/test/reference"
)

// The kinds of contender.
const (
	ours    = "envoy-rls"
	empty   = "empty"
	shipped = "reference"
	tuned   = "tuned"
)

func kinds() []string { return []string{ours, empty, shipped, tuned} }

// emptyAddrVariable, when set, makes this program the empty handler.
const emptyAddrVariable = "BENCH_EMPTY_HANDLER_ADDR"

type contender struct {
	kind      string
	algorithm string // of envoy-rls
}

func (c contender) String() string {
	switch c.kind {
	case ours:
		return ours + " " + c.algorithm
	case empty:
		return "empty handler"
	case tuned:
		return "tuned reference"
	}
	return c.kind
}

func (o options) contendersOn(w workload) []contender {
	var chosen []contender
	if slices.Contains(o.contenders, ours) {
		for _, algorithm := range o.algorithms {
			chosen = append(chosen, contender{ours, algorithm})
		}
	}
	for _, kind := range w.rivals {
		if slices.Contains(o.contenders, kind) && (kind == empty || o.reference != "") {
			chosen = append(chosen, contender{kind: kind})
		}
	}
	return chosen
}

// replica is one server under test.
type replica struct {
	pid                 int
	grpcAddr, adminAddr string
}

func (b *bench) startReplica(tb testenv.TB, c contender, w workload, store store) replica {
	switch c.kind {
	case ours:
		s := testenv.StartServiceWith(tb, testenv.ServiceOptions{Binary: b.pinned(tb, b.binary), Env: b.env, Args: []string{
			"--config", testenv.TempFile(tb, "rules.yaml", w.ruleFile()), "--algorithm", c.algorithm, "--redis", store.url(),
		}})
		return replica{s.Pid(), s.GRPCAddr, s.AdminAddr}
	case empty:
		self, err := os.Executable()
		must(tb, err)
		addr := testenv.FreeAddr(tb)
		cmd := exec.Command(b.pinned(tb, self))
		cmd.Env = append([]string{emptyAddrVariable + "=" + addr}, b.env...)
		p := testenv.StartCmd(tb, cmd)
		p.Await("the empty handler", func() bool { return testenv.Listening(addr) })
		return replica{pid: p.Pid(), grpcAddr: addr}
	}
	o := reference.Options{Binary: b.pinned(tb, b.reference), Rules: map[string]string{"rules.yaml": w.ruleFile()}, Redis: store.addrs()}
	if c.kind == tuned {
		if w.mode == flood {
			o.Env = []string{"LOCAL_CACHE_SIZE_IN_BYTES=1000000"}
		}
		o.Env = append(o.Env, b.tuning...)
	}
	s := reference.Start(tb, o)
	return replica{pid: s.Pid(), grpcAddr: s.GRPCAddr}
}

// pinned returns a script that runs program on the service's CPU. Pinning it after its start would be too late: Go
// sizes its scheduler, and gRPC its workers, by the CPUs that they find.
func (b *bench) pinned(tb testenv.TB, program string) string {
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
	script := fmt.Sprintf("#!/bin/sh\nexec %s -c %d %s \"$@\"\n", quote(testenv.Program(tb, "taskset")), b.serviceCPU, quote(program))
	path := testenv.TempFile(tb, filepath.Base(program), script)
	must(tb, os.Chmod(path, 0o700))
	return path
}

// emptyHandler is the ceiling for a service on grpc-go with generated messages.
type emptyHandler struct{}

func (emptyHandler) ShouldRateLimit(context.Context, *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	return &rlsv3.RateLimitResponse{OverallCode: rlsv3.RateLimitResponse_OK}, nil
}

func serveEmpty(addr string) error {
	gctune.Apply()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	server := grpc.NewServer(rls.ServerOptions()...)
	rlsv3.RegisterRateLimitServiceServer(server, emptyHandler{})
	return server.Serve(listener)
}
