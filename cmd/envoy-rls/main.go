// Command envoy-rls is a rate limit service for Envoy, and the tools that go with it.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"envoy-rls/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // The first signal asks for a graceful stop; a second one kills.
	os.Exit(cli.Run(ctx, cli.Process{
		Name: os.Args[0], Args: os.Args[1:], Getenv: os.Getenv, Environ: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}))
}
