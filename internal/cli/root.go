// Package cli is the command line: flags, environment, and one file for each subcommand. It reads arguments, handles
// signals and prints. It holds no rate limiting logic, and leaves building the service to package server.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// Process is all that the program takes from its surroundings, so that a test can run the whole of it.
type Process struct {
	Name           string   // by which the program was started
	Args           []string // without the program's name
	Getenv         func(name string) string
	Environ        []string // NAME=value for every variable, to find those that nothing reads
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// The exit codes.
const (
	exitSuccess  = 0
	exitNegative = 1 // invalid, unmatched, refused or failed
	exitMisuse   = 2
)

// errNegative ends a command that has already printed its negative answer.
var errNegative = errors.New("negative answer")

// usageError is a mistake in the arguments or the settings.
type usageError struct{ error }

// misuse makes an error that ends the program with exitMisuse. Any other error of a command gives exitNegative.
func misuse(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Run runs the command that p.Args name until it is done or ctx ends, and returns the exit code.
func Run(ctx context.Context, p Process) int {
	root := newRoot(p)
	started := false // Whatever fails before then is cobra objecting to the arguments.
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitSuccess
	case errors.Is(err, errNegative):
		return exitNegative
	case !started || errors.As(err, new(usageError)):
		fmt.Fprintf(p.Stderr, "envoy-rls: %v\nRun '%s --help' for usage.\n", err, cmd.CommandPath())
		return exitMisuse
	default:
		fmt.Fprintf(p.Stderr, "envoy-rls: %v\n", err)
		return exitNegative
	}
}

func newRoot(p Process) *cobra.Command {
	root := &cobra.Command{
		Use:   "envoy-rls",
		Short: "A rate limit service for Envoy and Istio",
		Example: `  envoy-rls check rules/
  envoy-rls serve --config rules/ --redis redis://localhost:6379
  envoy-rls call api user=u1`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(p.Stdin)
	root.SetOut(p.Stdout)
	root.SetErr(p.Stderr)
	root.AddCommand(
		newServeCommand(p),
		newHealthCommand(),
		newCallCommand(),
		newCheckCommand(p),
		newGenerateCommand(p),
		newExplainCommand(p),
		newTestCommand(p),
		newReplayCommand(p),
		newTopCommand(p),
		newInspectCommand(p),
		newUsageCommand(p),
		newResetCommand(p),
		newOverrideCommand(p),
		newTableCommand(p),
		newHistoryCommand(p),
		newVersionCommand(),
	)
	root.SetArgs(commandLine(root, p))
	return root
}
