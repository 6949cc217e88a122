package server

import (
	"go.uber.org/zap"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/rlqs"
	"envoy-rls/internal/telemetry"
)

// newQuotaService takes the callers that the engine has among its observers.
func newQuotaService(
	core *engine.Engine, callers *rlqs.Callers, rules *rulesInForce, redis *sharedRedis, monitor *telemetry.Telemetry, log *zap.Logger,
) *rlqs.Service {
	metrics := monitor.Quotas()
	service := rlqs.NewService(rlqs.Options{
		Engine: core, Callers: callers, HasRules: rules.loaded.Load, Degraded: metrics.Degraded, Logger: log,
		Boards: func(name string) board.Board { return newBoard(redis, name) },
	})
	metrics.Watch(service)
	return service
}
