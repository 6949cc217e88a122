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
	ours     = "envoy-rls"
	previous = "previous"
	empty    = "empty"
	shipped  = "reference"
	tuned    = "tuned"
	calling  = "calling" // envoy-rls through the rate limit filter, beside its quota service
)

func kinds() []string { return []string{ours, previous, empty, shipped, tuned, calling} }

// noAlgorithm stands for leaving --algorithm out. The reference's rules then mean what they mean to the reference: fixed
// windows that every call is charged to. It is what a deployment gets by changing only the image.
const noAlgorithm = "default"

// emptyAddrVariable, when set, makes this program the empty handler.
const emptyAddrVariable = "BENCH_EMPTY_HANDLER_ADDR"

type contender struct {
	kind      string
	algorithm string // of envoy-rls, this one or the previous
}

func (c contender) String() string {
	switch c.kind {
	case ours, previous:
		return c.kind + " " + c.algorithm
	case empty:
		return "empty handler"
	case tuned:
		return "tuned reference"
	case calling:
		return "rate limit filter"
	}
	return c.kind
}

func (o options) contendersOn(w workload) []contender {
	var all []contender
	for _, algorithm := range o.algorithmsOn(w) {
		all = append(all, contender{ours, algorithm}, contender{previous, algorithm})
	}
	for _, kind := range w.rivals {
		all = append(all, contender{kind: kind})
	}
	present := map[string]bool{
		ours: true, empty: true, calling: true, previous: o.previous != "" && w.rows == 0 && w.items == 0 && !w.quota, shipped: o.reference != "", tuned: o.reference != "",
	}
	return slices.DeleteFunc(all, func(c contender) bool { return !present[c.kind] || !slices.Contains(o.contenders, c.kind) })
}

func (o options) algorithmsOn(w workload) []string {
	switch {
	case w.swapOnly:
		return []string{noAlgorithm}
	case w.variantOf != "", w.quota: // What it varies is no algorithm's business, and a million keys take long to make.
		return o.algorithms[:1]
	}
	return o.algorithms
}

// replica is one server under test.
type replica struct {
	pid                 int
	grpcAddr, adminAddr string
}

func (b *bench) startReplica(tb testenv.TB, c contender, w workload, store store) replica {
	switch c.kind {
	case ours, previous, calling:
		binary := map[string]string{ours: b.binary, calling: b.binary, previous: b.previous}[c.kind]
		args := []string{"--config", testenv.TempFile(tb, "rules.yaml", w.ruleFile()), "--redis", store.url()}
		if c.algorithm != noAlgorithm && c.kind != calling {
			args = append(args, "--algorithm", c.algorithm)
		}
		s := testenv.StartServiceWith(tb, testenv.ServiceOptions{Binary: b.pinned(tb, binary), Env: slices.Concat(w.env, b.env), Args: args})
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
	o := reference.Options{
		Binary: b.pinned(tb, b.reference), Rules: map[string]string{"rules.yaml": w.ruleFile()}, Redis: store.addrs(), Env: w.env,
	}
	if c.kind == tuned {
		o.Env = slices.Concat(w.env, b.tuning)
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
