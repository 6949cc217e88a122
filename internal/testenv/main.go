package testenv

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
)

// Main lets a program that is not a test use this package. It calls run, stops
// all that run started once it returns, fails or is interrupted, and gives the
// exit code.
func Main(run func(TB)) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var p program
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		run(&p)
	}()
	select {
	case <-finished:
	case <-ctx.Done():
	}
	p.cleanUp()
	if p.Failed() || ctx.Err() != nil {
		return 1
	}
	return 0
}

// program is the TB of [Main]. It logs to standard error.
type program struct {
	failed atomic.Bool

	mu       sync.Mutex
	cleanups []func()
}

func (p *program) Helper() {}

func (p *program) Failed() bool { return p.failed.Load() }

func (p *program) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (p *program) Fatalf(format string, args ...any) {
	p.Logf(format, args...)
	p.failed.Store(true)
	runtime.Goexit()
}

func (p *program) TempDir() string {
	dir, err := os.MkdirTemp("", "envoy-rls-")
	must(p, err)
	p.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func (p *program) cleanUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range slices.Backward(p.cleanups) {
		f()
	}
}
