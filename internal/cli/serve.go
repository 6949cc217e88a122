package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"envoy-rls/internal/cli/settings"
	"envoy-rls/internal/gctune"
	"envoy-rls/internal/server"
)

func newServeCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the service (the default command)",
		Long: `Run the service until SIGTERM or SIGINT. Edits to the rules take effect by themselves, or at once on SIGHUP.

Each flag can also be given as the variable in brackets. Without --config the service stands in for
envoyproxy/ratelimit and reads that program's environment; docs/settings.md lists every variable.`,
		Example: `  # One process, counting in its own memory
  envoy-rls serve --config rules/

  # One of several replicas that share their limits
  envoy-rls serve --config rules/ --redis redis://redis:6379 --failure-mode local`,
		Args: cobra.NoArgs,
	}
	s := settings.New(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, stray []string) error {
		if err := s.Resolve(p.Getenv); err != nil {
			return usageError{err}
		}
		if _, err := os.Stat(s.Rules.Path); !s.ToldWhereRulesAre() && errors.Is(err, fs.ErrNotExist) {
			return misuse("no rules: give --config PATH, or RUNTIME_ROOT and RUNTIME_SUBDIRECTORY")
		}
		s.WarnOfUnknown(p.Environ)
		if len(stray) > 0 {
			s.Warnings = append(s.Warnings, strayWarning(stray))
		}
		gctune.Apply()
		return serve(cmd.Context(), s, newLogger(s.Log, p.Stderr))
	}
	return cmd
}

func serve(ctx context.Context, s *settings.Settings, log *zap.Logger) error {
	log.Info("Starting", zap.String("version", version))
	for _, warning := range s.Warnings {
		log.Warn(warning)
	}
	// Only serve takes over SIGHUP. It ends the other commands, as when their terminal closes.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer func() {
		signal.Stop(hangups)
		close(hangups)
	}()
	service, err := server.New(s.Config, version, log)
	if err != nil {
		return err
	}
	go func() {
		for range hangups {
			service.Reload()
		}
	}()
	return service.Run(ctx)
}
