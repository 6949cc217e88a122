package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"envoy-rls/internal/telemetry/refprom"
	"envoy-rls/internal/telemetry/refstats"
	"envoy-rls/internal/telemetry/statsd"
)

// StatsOptions say where the statistics of envoyproxy/ratelimit go. Prometheus can be on beside either of the others.
type StatsOptions struct {
	Disabled     bool // DISABLE_STATS
	SanitizeDots bool // SANITIZE_DESCRIPTOR_METRIC_DOTS

	StatsD        bool              // USE_STATSD
	DogStatsD     bool              // USE_DOG_STATSD, which takes StatsD's place
	Protocol      string            // STATSD_PROTOCOL: tcp, the default, or udp
	Host          string            // STATSD_HOST
	Port          int               // STATSD_PORT
	Tags          map[string]string // EXTRA_TAGS
	FlushInterval time.Duration     // STATS_FLUSH_INTERVAL

	Mogrifiers []string            // USE_DOG_STATSD_MOGRIFIERS
	Getenv     func(string) string // for the variables that Mogrifiers name

	Prometheus   bool   // USE_PROMETHEUS
	MapperFile   string // PROMETHEUS_MAPPER_YAML
	Milliseconds bool   // PROMETHEUS_RESPONSE_TIME_AS_MILLISECONDS
}

// statistics are the table and its exporters.
type statistics struct {
	options  StatsOptions
	table    *refstats.Stats
	registry *prometheus.Registry
	sink     statsd.Sink // nil if there is none
}

func newStatistics(options Options) (*statistics, error) {
	table := refstats.New(options.Rules, options.NearLimitRatio, options.Stats.SanitizeDots)
	s := &statistics{options: options.Stats, table: table, registry: prometheus.NewRegistry()}
	if s.options.Disabled {
		return s, nil
	}
	if s.options.Prometheus {
		s.registry.MustRegister(refprom.New(s.table, s.options.mapping(options.Logger)))
	}
	var err error
	s.sink, err = s.options.sink()
	return s, err
}

// mapping does not stop the start for a bad file, since envoyproxy/ratelimit starts with one.
func (o *StatsOptions) mapping(logger *zap.Logger) refprom.Mapping {
	if o.MapperFile != "" {
		mapping, err := refprom.Load(o.MapperFile)
		if err == nil {
			return mapping
		}
		logger.Error("Using the built-in Prometheus names", zap.Error(err))
	}
	return refprom.BuiltIn(o.Milliseconds)
}

func (o *StatsOptions) sink() (statsd.Sink, error) {
	switch {
	case !o.StatsD && !o.DogStatsD:
		return nil, nil
	case o.FlushInterval <= 0:
		return nil, fmt.Errorf("the statistics' flush interval is %s: want more than 0", o.FlushInterval)
	case o.DogStatsD:
		mogrifiers, err := statsd.ReadMogrifiers(o.Mogrifiers, o.Getenv)
		return statsd.Dog(o.address(), o.Tags, mogrifiers), err
	default:
		return statsd.Plain(cmp.Or(o.Protocol, "tcp"), o.address(), o.Tags)
	}
}

func (o *StatsOptions) address() string { return net.JoinHostPort(o.Host, strconv.Itoa(o.Port)) }

// defaultAddress is where StatsD goes when no one has asked for it.
const defaultAddress = "localhost:8125"

func (s *statistics) push(ctx context.Context, logger *zap.Logger) {
	if s.sink != nil {
		statsd.Push(ctx, s.table, s.sink, s.options.FlushInterval, s.options.address() != defaultAddress, logger)
	}
}

func (s *statistics) forgetIdle(ctx context.Context) {
	for hourly := time.Tick(time.Hour); ; {
		select {
		case <-hourly:
			s.table.ForgetIdle()
		case <-ctx.Done():
			return
		}
	}
}
