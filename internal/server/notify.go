package server

import (
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/notify"
	"envoy-rls/internal/telemetry"
)

// newNotifier keeps its claims in Redis or, if redis is nil, in memory of their own, where they evict no client's counter.
func newNotifier(c Config, viewer desc.Viewer, redis *sharedRedis, monitor *telemetry.Telemetry, log *zap.Logger) *notify.Notifier {
	options := notify.Options{
		Webhook: c.Webhook, Count: monitor.Notifications(notify.Results), Log: log, Viewer: viewer, Shadow: c.Answers.Shadow,
	}
	if redis != nil {
		options.Claims = redis.backend
	} else {
		memory := membackend.New(c.Answers.MemoryCounters, nil)
		memory.Clock, options.Claims = time.Now, memory
	}
	if c.Webhook.URL != "" && c.Webhook.Secret == "" {
		log.Warn("The webhook has no --webhook-secret, so its requests are not signed")
	}
	return notify.New(options)
}
