// Command rls-bench loads a server of Envoy's rate limit API and reports throughput, latency and what was admitted.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // the first signal ends the run with a report; a second one kills
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}
