package cli

import (
	"fmt"

	"go.uber.org/zap"
	"google.golang.org/grpc/credentials"

	"envoy-rls/internal/certs"
	"envoy-rls/internal/config"
	"envoy-rls/internal/config/xds"
)

func (s *server) wireRules() error {
	rules := s.settings.Rules
	s.reloader = config.NewReloader(rules.Path, rules.Options, s.applyRules)
	s.background = append(s.background, s.reloader.Run)
	if err := s.reloader.Reload(); err != nil && (rules.Path == "" || !s.settings.Life.StartWithoutRules) {
		return fmt.Errorf("cannot start with these rules:\n%w", err)
	}
	if rules.Path == "" {
		return s.wireXDS()
	}
	return nil
}

func (s *server) wireXDS() error {
	options := s.settings.Rules.XDS
	options.Logger = s.log
	if tls := s.settings.Rules.XDSTLS; tls.On {
		configFor, err := certs.Client(tls.Options, s.log)
		if err != nil {
			return fmt.Errorf("TLS for xDS: %w", err)
		}
		options.Credentials = credentials.NewTLS(configFor(certs.HostOf(options.Server)))
	}
	client, err := xds.New(options, s.reloader)
	if err != nil {
		return err
	}
	s.log.Info("Rules come over xDS", zap.String("server", options.Server), zap.String("node", options.NodeID))
	s.background = append(s.background, client.Run)
	return nil
}

// applyRules puts the result of a load in force, if it has rules, and reports it.
func (s *server) applyRules(result config.Result) {
	for _, p := range result.Problems.Warnings() {
		s.log.Warn("Doubtful rule", zap.Stringer("problem", p))
	}
	if result.Rules != nil {
		s.limiter.SetRules(result.Rules)
		s.hasRules.Store(true)
		s.log.Info("Rules loaded", zap.Int("domains", len(result.Rules.Domains)), zap.Int("limits", len(result.Rules.Limits)))
	} else if s.hasRules.Load() || s.settings.Life.StartWithoutRules || s.settings.Rules.Path == "" { // Otherwise the start fails with them.
		s.log.Error("The new rules have errors and are not in force", zap.Stringers("problems", result.Problems.Errors()))
	}
	err := result.Err()
	s.telemetry.Reloaded(err)
	s.loads.Record(result.Rules, err)
}
