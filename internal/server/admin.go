package server

import (
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/config"
	"envoy-rls/internal/desc"
	"envoy-rls/internal/fleet/history"
	"envoy-rls/internal/fleet/reports"
	"envoy-rls/internal/telemetry"
	"envoy-rls/internal/telemetry/top"
)

// newAdminHandler takes options that name the parts which the admin port shows and changes, and fills in the rest.
func newAdminHandler(c Config, redis *sharedRedis, monitor *telemetry.Telemetry, o admin.Options) http.Handler {
	o.Redis = func() admin.Redis { return redisState(redis) }
	o.RuleDump = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, config.Dump(o.Engine.Rules())) // It fails only if the client has left.
	})
	o.Stats, o.PublicStats = monitor.StatsText(true), monitor.StatsText(false)
	o.Token, o.ReadToken, o.HideValues, o.ShadowMode = c.Admin.Token, c.Admin.ReadToken, c.Admin.HideValues, c.Answers.Shadow
	o.GRPCAddr, o.HTTPAddr = c.GRPC.Addr, c.HTTP.Addr
	return admin.NewHandler(o)
}

// newFleet returns the reports through which any replica's admin port answers for all.
func newFleet(c Admin, viewer desc.Viewer, redis *sharedRedis, rules *rulesInForce, undelivered *backlog, version string, log *zap.Logger) *reports.Fleet {
	name, started := replicaName(c.Addr), time.Now().UTC()
	options := reports.Options{
		Board: newBoard(redis, "reports"), LongBoard: newBoard(redis, "top"), WatchBoard: newBoard(redis, "watched"),
		Top: top.New(viewer), Rules: rules.set.Load, Logger: log,
		Replica: func() reports.Replica {
			return reports.Replica{Name: name, Version: version, Started: started, Rules: rules.loads.Rules(), Backlog: undelivered.report()}
		},
	}
	if redis != nil {
		options.Census = redis.census
	}
	return reports.New(options)
}

func newJournal(c Admin, redis *sharedRedis, log *zap.Logger) *history.Journal {
	options := history.Options{Store: new(history.Memory), Replica: replicaName(c.Addr), HideValues: c.HideValues, Log: log}
	if redis != nil {
		options.Store = redis.backend.History()
	}
	return history.New(options)
}

// replicaName is the host, which on Kubernetes is the pod, and the admin port.
func replicaName(adminAddr string) string {
	name, _ := os.Hostname()
	if _, port, err := net.SplitHostPort(adminAddr); err == nil {
		name += ":" + port
	}
	return name
}
