// Package server builds the service from a [Config] and runs it. It is the only place where the parts are put together:
// where counters are, the rules, the engine, Envoy's API, the admin port and telemetry.
//
// It reads no flag or variable, handles no signal, and decides nothing about limits.
package server

import (
	"context"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/authz"
	"envoy-rls/internal/config"
	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/feed"
	"envoy-rls/internal/fleet/topups"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/rlqs"
	"envoy-rls/internal/rls"
	"envoy-rls/internal/telemetry"
	"envoy-rls/internal/telemetry/calllog"
)

// Server is one replica of the service, built and ready to run.
//
// It has ports, which answer callers, and tasks, which work in the background: keeping in touch with Redis, watching
// the rules, exporting metrics. [Server.Run] starts the tasks before the first call and ends them after the last, so a
// call never meets a part that has stopped.
type Server struct {
	ports    []port
	tasks    []task
	reloader *config.Reloader
	health   *health
	quotas   *rlqs.Service
	drain    time.Duration
	log      *zap.Logger
}

// task works until its context ends.
type task func(context.Context)

// New builds each part from those before it, and loads the rule files. It does all that can fail for a bad setting or
// file. It starts nothing and opens no port, so a server that is never run needs no cleaning up.
func New(c Config, version string, log *zap.Logger) (*Server, error) {
	rules := newRulesInForce()
	monitor, err := newTelemetry(c.Telemetry, rules, version, log)
	if err != nil {
		return nil, err
	}
	redis, err := newSharedRedis(c.Redis, c.Answers.Replicas, monitor, log)
	if err != nil {
		return nil, err
	}
	missing := newGaps(redis, log)
	undelivered := newBacklog(redis, missing, monitor)
	var core *engine.Engine // Its observers are made first, and look at its rules only once it has calls.
	viewer := desc.Viewer{InForce: func() (*limits.RuleSet, table.View) { return core.InForce() }, Hide: c.Admin.HideValues}
	fleet := newFleet(c.Admin, viewer, redis, rules, undelivered, version, log)
	journal := newJournal(c.Admin, redis, log)
	notifier, callers := newNotifier(c, viewer, redis, monitor, log), new(rlqs.Callers)
	core = newEngine(c.Answers, redis, undelivered, monitor, newObservers(viewer, log, monitor, fleet, notifier, callers), log)
	undelivered.ledger = core.Ledger()
	keeper := newTables(redis, core, log)
	c.Rules.Options.HideValues = c.Admin.HideValues
	source, err := newRuleSource(c.Rules, c.Life.StartWithoutRules, ruleUsers{rules, core, keeper, monitor, journal}, log)
	if err != nil {
		return nil, err
	}

	quotas := newQuotaService(core, callers, rules, redis, monitor, log)
	topUps := topups.NewStore(tableStore(redis), core, log)
	overrideStore := newOverrides(redis, core, log)
	adminHandler := newAdminHandler(c, redis, monitor, admin.Options{
		Engine: core, Overrides: overrideStore, TopUps: topUps, Fleet: fleet, History: journal, Tables: keeper, Quotas: quotas,
		Gaps: missing, AfterReset: notifier.Forget, Log: log,
	})
	rejected := func(reason string) {
		monitor.Rejected(reason)
		fleet.Rejected(reason)
	}
	noticed := func(notice feed.Notice) {
		monitor.Noticed(notice)
		fleet.Noticed(notice)
	}
	service := rls.NewService(rls.Options{
		Engine: core, HasRules: rules.loaded.Load,
		Rejected: rejected, Noticed: noticed, Logger: log,
		Shadow: c.Answers.Shadow, EchoMetadata: c.Answers.EchoMetadata,
		LimitHeaders: c.Answers.LimitHeaders, RequestHeaders: c.Answers.RequestHeaders, UnitHeaders: c.Answers.UnitHeaders,
	})
	health := newHealth(c.Life, rules, keeper, topUps, redis)
	ports, err := newPorts(c, handlers{service, authz.NewService(service, c.Answers.Authz), quotas, adminHandler, health, monitor, rejected}, log)
	if err != nil {
		return nil, err
	}

	tasks := append([]task{monitor.Run, overrideStore.Run, topUps.Run, keeper.Run, missing.Run, redis.serving(fleet.Run, undelivered.run), journal.Run, notifier.Run, quotas.Run}, source.tasks...)
	return &Server{ports: ports, tasks: tasks, reloader: source.reloader, health: health, quotas: quotas, drain: c.Life.Drain, log: log}, nil
}

// Reload loads the rules now, whether or not they have changed, and logs the outcome. Rules with errors leave the last
// good ones in force. It may be called at any time, from any goroutine.
func (s *Server) Reload() {
	_ = s.reloader.Reload() // It has been reported.
}

func newTelemetry(c Telemetry, rules *rulesInForce, version string, log *zap.Logger) (*telemetry.Telemetry, error) {
	options := c.Options
	options.Logger, options.Version, options.Rules = log, version, rules.set.Load
	return telemetry.New(options)
}

// newObservers adds the log of calls, if debug lines are logged.
func newObservers(viewer desc.Viewer, log *zap.Logger, observers ...engine.Observer) []engine.Observer {
	if log.Core().Enabled(zap.DebugLevel) {
		return append(observers, calllog.New(log, viewer))
	}
	return observers
}

// newEngine counts in Redis with memory to fall back on or, if redis is nil, in memory alone.
func newEngine(c Answers, redis *sharedRedis, undelivered *backlog, monitor *telemetry.Telemetry, observers []engine.Observer, log *zap.Logger) *engine.Engine {
	memory := membackend.New(c.MemoryCounters, monitor.Evicted)
	memory.Clock = time.Now
	options := engine.Options{
		Store: memory, Replicas: func() int { return c.Replicas }, MaxHeld: c.MaxHeld, Shadow: c.Shadow, Quota: c.Quota,
		StopAtDebt: c.LocalCacheBytes > 0, AwaitPlaces: true, Observers: observers,
	}
	if redis != nil {
		options.Store, options.Fallback, options.Replicas, options.Adopter = redis.backend, memory, redis.census.Replicas, redis.adopter
		options.Counters, options.Dropped, options.RepeatRefusals = c.MemoryCounters, undelivered.dropped, true
	} else {
		log.Warn("No Redis is given, so counters are in memory: limits are per process, and start afresh with it")
	}
	if c.Shadow {
		log.Warn("Shadow mode is on, so no call is refused")
	}
	return engine.New(options)
}
