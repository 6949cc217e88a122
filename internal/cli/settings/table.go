package settings

import (
	"math"
	"strconv"
	"strings"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/rls"
)

// ownPrefix starts the variable of each flag.
const ownPrefix = "RLS_"

// setting is a flag, a variable of envoyproxy/ratelimit, or both.
type setting struct {
	flag, variable string
	value          *value
	help           string
}

type section struct {
	title    string
	settings []setting
}

// name is how the rest of the package refers to the setting.
func (s setting) name() string {
	if s.flag == "" {
		return s.variable
	}
	return "--" + s.flag
}

// variables lists those that give the setting. The first that is set wins.
func (s setting) variables() (names []string) {
	if s.flag != "" {
		names = append(names, ownPrefix+strings.ToUpper(strings.ReplaceAll(s.flag, "-", "_")))
	}
	if s.variable != "" {
		names = append(names, s.variable)
	}
	return names
}

func (s *Settings) sections() []section {
	return []section{
		{"Where rules are", s.ruleSettings()},
		{"What rules mean", s.meaningSettings()},
		{"Rules over xDS", s.xdsSettings()},
		{"Answers", s.answerSettings()},
		{"Redis", s.redisSettings()},
		{"IAM logins to Redis", s.iamSettings()},
		{"Ports", s.portSettings()},
		{"TLS on the gRPC port", s.tlsSettings()},
		{"Notifications", s.webhookSettings()},
		{"Health and stopping", s.lifeSettings()},
		{"Logs, metrics and traces", s.telemetrySettings()},
	}
}

func (s *Settings) ruleSettings() []setting {
	rules, runtime := &s.Rules, &s.raw.runtime
	return []setting{
		{"config", "", text(&rules.Path, "PATH"), "A rule file, or a folder of them"},
		{"", "RUNTIME_ROOT", text(&runtime.root, "PATH").or("/srv/runtime_data/current"), "Without `--config`, rules are in `RUNTIME_ROOT/RUNTIME_SUBDIRECTORY/RUNTIME_APPDIRECTORY`"},
		{"", "RUNTIME_SUBDIRECTORY", text(&runtime.subdirectory, "PATH"), "See `RUNTIME_ROOT`"},
		{"", "RUNTIME_APPDIRECTORY", text(&runtime.appDirectory, "PATH").or("config"), "See `RUNTIME_ROOT`"},
		{"", "RUNTIME_WATCH_ROOT", boolean(&runtime.watchRoot).or("true"), "Also read files such as `config.yaml` beside that folder. Changes are noticed either way"},
		{"", "RUNTIME_IGNOREDOTFILES", boolean(&rules.Options.IgnoreDotFiles), "Skip files whose names start with a dot, as `--config` always does"},
	}
}

// meaningSettings are shared with the commands that read rules without serving them.
func (s *Settings) meaningSettings() []setting {
	options, defaults := &s.Rules.Options, &s.Rules.Options.Defaults
	return []setting{
		{"algorithm", "", choice(&defaults.Algorithm, algo.Rates...), "For limits that name none: `token_bucket`, `sliding_counter`, `sliding_log`, `leaky_bucket` or, by default, `fixed_window`"},
		{"charge", "", choice(&defaults.Charge, limits.Charges...), "Which calls spend, where rules do not say: `allowed` or `always`"},
		{"failure-mode", "", choice(&defaults.FailureMode, limits.FailureModes...), "The answer without Redis, where rules do not say: `open`, `closed`, `local` or `error`. By default `local` under `limits:`, and `error` in a tree"},
		{"headers", "", choice(&defaults.Headers, limits.HeaderStyles...).or("none"), "RateLimit headers, where rules do not say: `none`, `draft-06` or `draft-11`"},
		{"body", "", choice(&defaults.Body, limits.BodyStyles...).or("none"), "A refusal's body, where rules do not say: `none` or `problem`"},
		{"overlay", "", text(&options.Overlay, "FILE"), "Sets algorithms and other keys on rules that cannot carry them, as over xDS"},
		{"table", "", tableFiles(&options.Tables), "Takes a [table](plans.md) from a CSV file, and not from Redis. Repeat it, or separate several with commas"},
		{"list", "", repeated(&s.raw.tableLists, "TABLE"), "That table's file has [one value a line](plans.md#the-file). Repeat it, or separate several with commas"},
		{"column", "", repeated(&s.raw.tableColumns, "TABLE:NAME=HEADING"), "Takes a column of that table from the file's column with [another heading](plans.md#the-file). With one table, `TABLE:` may be left out. Repeat it, or separate several with commas"},
		{"merge-domains", "MERGE_DOMAIN_CONFIG", boolean(&options.MergeDomains), "Let a domain be spread over several files"},
		{"", "STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT", boolean(&s.raw.chargeAllowed), "The same as `--charge allowed`"},
		{"", "USE_CALENDAR_MONTH_RATE_LIMIT", boolean(&options.CalendarMonths), "The rules' monthly fixed windows without a `time_zone` follow the calendar in UTC. A descriptor's own `limit` does not"},
	}
}

func (s *Settings) xdsSettings() []setting {
	xds, tls := &s.Rules.XDS, &s.Rules.XDSTLS
	return []setting{
		{"", "CONFIG_TYPE", choice(&s.raw.configType, fromFiles, fromXDS).or(string(fromFiles)), "`GRPC_XDS_SOTW` takes rules from a control plane"},
		{"", "CONFIG_GRPC_XDS_SERVER_URL", text(&xds.Server, "ADDR").or("localhost:18000"), "The control plane"},
		{"", "CONFIG_GRPC_XDS_NODE_ID", text(&xds.NodeID, "ID").or("default"), "This node's id there"},
		{"", "CONFIG_GRPC_XDS_NODE_METADATA", text(&s.raw.nodeMetadata, "PAIRS"), "Its metadata, as `name=value,...`"},
		{"", "CONFIG_GRPC_XDS_CLIENT_ADDITIONAL_HEADERS", pairs(&xds.Headers), "gRPC metadata to send, as `name:value,...`"},
		{"", "CONFIG_GRPC_XDS_SERVER_USE_TLS", boolean(&tls.On), "Connect with TLS"},
		{"", "CONFIG_GRPC_XDS_SERVER_TLS_CACERT", text(&tls.CA, "FILE"), "CAs to trust besides the system's"},
		{"", "CONFIG_GRPC_XDS_SERVER_TLS_SAN", text(&tls.PeerName, "NAME"), "The name in the control plane's certificate, if not its host"},
		{"", "CONFIG_GRPC_XDS_CLIENT_TLS_CERT", text(&tls.Cert, "FILE"), "A client certificate"},
		{"", "CONFIG_GRPC_XDS_CLIENT_TLS_KEY", text(&tls.Key, "FILE"), "Its key"},
		{"", "XDS_CLIENT_BACKOFF_INITIAL_INTERVAL", duration(&xds.Backoff.Initial).or("1s"), "The first wait before connecting again"},
		{"", "XDS_CLIENT_BACKOFF_MAX_INTERVAL", duration(&xds.Backoff.Max).or("1m"), "The longest wait"},
		{"", "XDS_CLIENT_BACKOFF_RANDOM_FACTOR", number(&xds.Backoff.Factor).or("2"), "The factor by which waits grow"},
		{"", "XDS_CLIENT_BACKOFF_JITTER", boolean(&xds.Backoff.Jitter).or("true"), "Vary the waits at random"},
		{"", "XDS_CLIENT_MAX_MSG_SIZE_IN_BYTES", integer(&xds.MaxMessageSize, 0, math.MaxInt32), "The largest update; by default, that of a rule file"},
	}
}

func (s *Settings) answerSettings() []setting {
	names, upstream, standard := &s.raw.headerNames, &s.raw.requestHeaderNames, rls.Draft06Headers
	return []setting{
		{"shadow-mode", "SHADOW_MODE", boolean(&s.Answers.Shadow), "Count and report, but let every call pass"},
		{"authz-domain", "", text(&s.Answers.Authz.Domain, "NAME"), "The domain for [authorization calls](authorization.md) that name none. By default, the only one that has `limits:`"},
		{"trusted-hops", "", integer(&s.Answers.Authz.TrustedHops, 0, 100), "For authorization calls that do not say: how many HTTP proxies in front of Envoy append to `X-Forwarded-For`"},
		{"max-held", "", integer(&s.Answers.MaxHeld, 1, 1_000_000).or(strconv.Itoa(engine.DefaultMaxHeld)), "How many calls may be held by leaky buckets or waiting for a place, over all replicas. Keep it to half of the `max_requests` of Envoy's circuit breaker"},
		{"memory-counters", "", integer(&s.Answers.MemoryCounters, 1, 100_000_000).or(strconv.Itoa(membackend.DefaultSize)), "How many counters a replica keeps in its own memory: all of them without Redis, and otherwise that many each of `local` shares, last states and undelivered usage"},
		{"", "LOCAL_CACHE_SIZE_IN_BYTES", integer(&s.Answers.LocalCacheBytes, 0, math.MaxInt), "Above 0, a limit that is charged `always` stops charging once it is past its amount, so a flood on it does not reach Redis. The size does not matter"},
		{"", "QUOTA_MODE", boolean(&s.Answers.Quota), "Refuse a call only when all its descriptors are over their limits"},
		{"", "LIMIT_RESPONSE_HEADERS_ENABLED", boolean(&s.raw.limitHeaders), "Add three headers about the descriptor nearest its limit to every response"},
		{"", "LIMIT_LIMIT_HEADER", headerName(&names.Limit).or(standard.Limit), "The header for its amount"},
		{"", "LIMIT_REMAINING_HEADER", headerName(&names.Remaining).or(standard.Remaining), "The header for what is left"},
		{"", "LIMIT_RESET_HEADER", headerName(&names.Reset).or(standard.Reset), "The header for the seconds until it resets"},
		{"", "LIMIT_PER_UNIT_HEADERS_ENABLED", boolean(&s.Answers.UnitHeaders), "Add two headers for each period that a call is limited by, such as `RateLimit-Limit-Minutes` and `RateLimit-Remaining-Minutes`"},
		{"", "LIMIT_REQUEST_HEADERS_ENABLED", boolean(&s.raw.requestHeaders), "Have Envoy add the same three to the request, for the upstream to read"},
		{"", "LIMIT_REQUEST_LIMIT_HEADER", headerName(&upstream.Limit).or(standard.Limit), "The request header for the amount"},
		{"", "LIMIT_REQUEST_REMAINING_HEADER", headerName(&upstream.Remaining).or(standard.Remaining), "The request header for what is left"},
		{"", "LIMIT_REQUEST_RESET_HEADER", headerName(&upstream.Reset).or(standard.Reset), "The request header for the seconds until it resets"},
		{"", "RESPONSE_DYNAMIC_METADATA", boolean(&s.Answers.EchoMetadata), "Put the call, and the `metadata` of the rules that it passed, in dynamic metadata"},
	}
}

func (s *Settings) redisSettings() []setting {
	options, tls, raw := &s.Redis.Options, &s.Redis.TLS, &s.raw.redis
	return []setting{
		{"redis", "REDIS_URL", text(&raw.URL, "URL"), "`host:port`, `redis[s]://[user:password@]host[/db]`, `redis[s]+cluster://host,host`, `redis[s]+sentinel://host,host/primary`, `redis[s]+proxy://host` or `unix:///path`"},
		{"", "REDIS_TYPE", text(&raw.Type, "NAME").or("single"), "How to read a `REDIS_URL` without such a scheme: `single`, `proxy`, `cluster` (`host:port,...`) or `sentinel` (`primary,host:port,...`)"},
		{"", "REDIS_SOCKET_TYPE", text(&raw.SocketType, "NAME").or("unix"), "With `unix`, a `REDIS_URL` that has no port is a socket's path"},
		{"", "BACKEND_TYPE", text(&s.raw.backendType, "NAME").or("redis"), "Anything else, such as `memcache`, stops the start"},
		{"redis-auth", "REDIS_AUTH", text(&raw.auth, "SECRET"), "`password` or `user:password`. A password alone is that of the user in the URL"},
		{"redis-auth-file", "REDIS_AUTH_FILE", text(&options.AuthFile, "FILE"), "Holds the same, and replaces it. Read for each new connection, so it may rotate"},
		{"redis-password-file", "", text(&options.PasswordFile, "FILE"), "Holds the password. Read for each new connection, so it may rotate"},
		{"redis-sentinel-auth", "REDIS_SENTINEL_AUTH", text(&raw.sentinelAuth, "SECRET"), "`password` or `user:password` for the Sentinels"},
		{"redis-tls", "REDIS_TLS", boolean(&tls.On), "Connect with TLS, as `rediss://` does"},
		{"redis-tls-ca", "REDIS_TLS_CACERT", text(&tls.CA, "FILE"), "CAs to trust besides the system's"},
		{"redis-tls-cert", "REDIS_TLS_CLIENT_CERT", text(&tls.Cert, "FILE"), "A client certificate"},
		{"redis-tls-key", "REDIS_TLS_CLIENT_KEY", text(&tls.Key, "FILE"), "Its key"},
		{"redis-tls-any-name", "REDIS_TLS_SKIP_HOSTNAME_VERIFICATION", boolean(&tls.AnyName), "Check who signed Redis's certificate, but not the name in it"},
		{"redis-timeout", "REDIS_TIMEOUT", duration(&options.Timeout).or(redisconn.DefaultTimeout.String()), "The longest that a call waits for Redis"},
		{"redis-down-after", "", duration(&options.DownAfter).or(redisconn.DefaultDownAfter.String()), "The silence after which an unanswered probe shows that Redis is down, and not just late"},
		{"redis-prefix", "CACHE_KEY_PREFIX", text(&options.Prefix, "TEXT"), "Starts every key, so that deployments can share a Redis"},
		{"redis-cross-slot", "", boolean(&s.Redis.CrossSlot).or("true"), "Send a Cluster node one script for a whole batch, if a probe shows that it allows that. `false` sends one for each counter"},
		{"adopt-counters", "", boolean(&s.Redis.Adopt), "Carry over what envoyproxy/ratelimit has counted in this Redis, for limits of a day or longer. Without --config it is on by default, until the windows in which that program counted have ended"},
		{"replicas", "", integer(&s.Answers.Replicas, 1, 1_000_000).or("1"), "How many replicas share a limit in `local` mode, and `--max-held`, until Redis has told"},
	}
}

func (s *Settings) portSettings() []setting {
	raw := &s.raw
	return []setting{
		{"grpc-addr", "", address(&s.GRPC.Addr).or(":8081"), "Where Envoy calls: `host:port` or `unix:PATH`"},
		{"", "GRPC_HOST", text(&raw.grpc.host, "HOST"), "The host, without `--grpc-addr`"},
		{"", "GRPC_PORT", port(&raw.grpc.port).or("8081"), "The port, without `--grpc-addr`"},
		{"", "GRPC_UDS", text(&raw.grpcSocket, "PATH"), "A Unix socket in place of those two"},
		{"max-connection-age", "GRPC_MAX_CONNECTION_AGE", duration(&s.GRPC.MaxConnectionAge).or("24h"), "Ask clients to connect anew after this long, which spreads them over new replicas"},
		{"", "GRPC_MAX_CONNECTION_AGE_GRACE", duration(&s.GRPC.ConnectionAgeGrace).or("1h"), "How much longer the old connection may last"},
		{"http-addr", "", address(&s.HTTP.Addr).or(":8080"), "Serves `/healthcheck`, `/metrics` and `/json`"},
		{"", "HOST", text(&raw.http.host, "HOST"), "The host, without `--http-addr`"},
		{"", "PORT", port(&raw.http.port).or("8080"), "The port, without `--http-addr`"},
		{"http-json", "", boolean(&s.HTTP.JSON), "Serve `/json`. On by default, unless gRPC demands client certificates"},
		{"admin-addr", "", address(&s.Admin.Addr).or("127.0.0.1:6070"), "Serves the status page, the admin API, `/rlconfig`, `/stats` and pprof"},
		{"", "DEBUG_HOST", text(&raw.admin.host, "HOST"), "The host, without `--admin-addr`. If neither is given, and no `--config`, it is every interface"},
		{"", "DEBUG_PORT", port(&raw.admin.port).or("6070"), "The port, without `--admin-addr`"},
		{"admin-token", "", text(&s.Admin.Token, "SECRET"), "Needed from beyond loopback to see clients' values or change a counter"},
		{"admin-read-token", "", text(&s.Admin.ReadToken, "SECRET"), "A token that sees as much and changes nothing"},
		{"hide-values", "", boolean(&s.Admin.HideValues), "Keep clients' values out of `top`, the status page, the history, the log and Redis"},
	}
}

func (s *Settings) webhookSettings() []setting {
	return []setting{
		{"webhook", "", text(&s.Webhook.URL, "URL"), "Where to post the events of `notify_at`, which are otherwise only logged"},
		{"webhook-secret", "", text(&s.Webhook.Secret, "SECRET"), "Signs those requests"},
	}
}

func (s *Settings) tlsSettings() []setting {
	tls := &s.GRPC.TLS
	return []setting{
		{"tls-cert", "GRPC_SERVER_TLS_CERT", text(&tls.Cert, "FILE"), "The certificate chain for gRPC"},
		{"tls-key", "GRPC_SERVER_TLS_KEY", text(&tls.Key, "FILE"), "Its key"},
		{"tls-client-ca", "GRPC_CLIENT_TLS_CACERT", text(&tls.CA, "FILE"), "Admit only clients with a certificate from one of these CAs"},
		{"tls-client-san", "GRPC_CLIENT_TLS_SAN", text(&tls.PeerName, "NAME"), "A DNS name, address or URI that their certificates must hold"},
		{"", "GRPC_SERVER_USE_TLS", boolean(&tls.On), "Turns TLS on. The four `GRPC_` variables above need it; the flags and their `RLS_` variables do not"},
	}
}

func (s *Settings) lifeSettings() []setting {
	life := &s.Life
	return []setting{
		{"drain", "", duration(&life.Drain).or("5s"), "After SIGTERM, report unready and keep serving for this long"},
		{"", "FORCE_START_WITHOUT_INITIAL_CONFIG", boolean(&life.StartWithoutRules), "Start and be healthy before any rules have loaded. Calls get UNAVAILABLE until then"},
		{"", "HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED", boolean(&life.NeedsDomain), "Be unhealthy while the rules have no domain"},
		{"", "REDIS_HEALTH_CHECK_ACTIVE_CONNECTION", boolean(&life.NeedsRedis), "Be unhealthy while no Redis primary answers. Failure modes then get no calls to answer"},
	}
}

func (s *Settings) telemetrySettings() []setting {
	t := &s.Telemetry
	stats, tracing := &t.Options.Stats, &t.Options.Tracing
	return []setting{
		{"log-level", "LOG_LEVEL", logLevel(&s.Log.Level).or("info"), "`debug`, `info`, `warn` or `error`. `debug` [shows calls](on-call.md#seeing-calls)"},
		{"log-format", "LOG_FORMAT", text(&s.raw.logFormat, "NAME").or("text"), "`text` or `json`"},
		{"", "NEAR_LIMIT_RATIO", number(&t.Options.NearLimitRatio).or("0.8"), "The share of a limit past which hits count as `near_limit`"},
		{"", "USE_PROMETHEUS", boolean(&stats.Prometheus), "Also serve envoyproxy/ratelimit's metrics, on a port of their own"},
		{"", "PROMETHEUS_ADDR", address(&t.PrometheusAddr).or(":9090"), "That port"},
		{"", "PROMETHEUS_PATH", urlPath(&t.PrometheusPath).or("/metrics"), "The path there"},
		{"", "PROMETHEUS_MAPPER_YAML", text(&stats.MapperFile, "FILE"), "A statsd_exporter mapping that names them"},
		{"", "PROMETHEUS_RESPONSE_TIME_AS_MILLISECONDS", boolean(&stats.Milliseconds), "Report response times there in milliseconds"},
		{"", "USE_STATSD", boolean(&stats.StatsD), "Send envoyproxy/ratelimit's metrics to StatsD. On by default without `--config`, unless another `USE_` variable is on"},
		{"", "USE_DOG_STATSD", boolean(&stats.DogStatsD), "Send them to DogStatsD"},
		{"", "USE_DOG_STATSD_MOGRIFIERS", list(&stats.Mogrifiers), "Names of rewrites, each given by `DOG_STATSD_MOGRIFIER_<NAME>_PATTERN`, `_NAME` and `_TAGS`"},
		{"", "STATSD_HOST", text(&stats.Host, "HOST").or("localhost"), "The host of either"},
		{"", "STATSD_PORT", port(&stats.Port).or("8125"), "Its port"},
		{"", "STATSD_PROTOCOL", text(&stats.Protocol, "NAME").or("tcp"), "`tcp` or `udp`, for StatsD"},
		{"", "EXTRA_TAGS", pairs(&stats.Tags), "Tags for those metrics, as `name:value,...`"},
		{"", "STATS_FLUSH_INTERVAL", duration(&stats.FlushInterval).or("10s"), "How often they are sent"},
		{"", "SANITIZE_DESCRIPTOR_METRIC_DOTS", boolean(&stats.SanitizeDots), "In their names, write `_` for a dot in a descriptor's key or value, so that it starts no new level"},
		{"", "DISABLE_STATS", boolean(&stats.Disabled), "Turns all of envoyproxy/ratelimit's metrics off. `/metrics` stays"},
		{"", "TRACING_ENABLED", boolean(&tracing.Enabled), "Export spans over OTLP, to where the `OTEL_EXPORTER_OTLP_` variables say"},
		{"", "TRACING_EXPORTER_PROTOCOL", text(&tracing.Protocol, "NAME").or("http"), "`http` or `grpc`"},
		{"", "TRACING_SAMPLING_RATE", number(&tracing.SamplingRate).or("1"), "The share of calls to trace, among those for which Envoy has not decided"},
		{"", "TRACING_SERVICE_NAME", text(&tracing.ServiceName, "NAME").or("RateLimit"), "The spans' `service.name`"},
		{"", "TRACING_SERVICE_NAMESPACE", text(&tracing.Namespace, "NAME"), "Their `service.namespace`"},
		{"", "TRACING_SERVICE_INSTANCE_ID", text(&tracing.InstanceID, "ID"), "Their `service.instance.id`"},
	}
}

// withoutEffect are the rest of the variables that deployments of envoyproxy/ratelimit set.
var withoutEffect = []struct {
	reason    string
	variables []string
}{
	{"calls share round trips to Redis by themselves, on a few connections", []string{
		"REDIS_POOL_SIZE", "REDIS_POOL_ON_EMPTY_BEHAVIOR", "REDIS_PIPELINE_WINDOW", "REDIS_PIPELINE_LIMIT",
		"REDIS_CLUSTER_PIPELINE_PARALLELISM",
	}},
	{"all counters are in the one Redis that REDIS_URL names", []string{
		"REDIS_PERSECOND", "REDIS_PERSECOND_URL", "REDIS_PERSECOND_TYPE", "REDIS_PERSECOND_SOCKET_TYPE",
		"REDIS_PERSECOND_AUTH", "REDIS_PERSECOND_SENTINEL_AUTH", "REDIS_PERSECOND_TLS", "REDIS_PERSECOND_TIMEOUT",
		"REDIS_PERSECOND_POOL_SIZE", "REDIS_PERSECOND_POOL_ON_EMPTY_BEHAVIOR", "REDIS_PERSECOND_PIPELINE_WINDOW",
		"REDIS_PERSECOND_PIPELINE_LIMIT", "REDIS_PERSECOND_CLUSTER_PIPELINE_PARALLELISM", "REDIS_PERSECOND_AUTH_FILE",
		"REDIS_PERSECOND_AWS_IAM_AUTH", "REDIS_PERSECOND_AWS_IAM_CACHE_NAME", "REDIS_PERSECOND_AWS_IAM_USER_ID",
		"REDIS_PERSECOND_AWS_IAM_REGION", "REDIS_PERSECOND_AWS_IAM_SERVERLESS", "REDIS_PERSECOND_GCP_IAM_AUTH",
	}},
	{"the service always looks for the new primary when Redis says READONLY", []string{"REDIS_CLOSE_CONNECTION_ON_READONLY_ERROR"}},
	{"it is only proposed for envoyproxy/ratelimit; here a refund works on every limit that is charged always", []string{"ENABLE_NEGATIVE_HITS"}},
	{"it is only proposed for envoyproxy/ratelimit; here calls in progress have a fixed bound, and end by Envoy's timeout", []string{
		"MAX_CONCURRENT_REQUESTS", "REQUEST_TIMEOUT",
	}},
	{"the service starts without Redis, and keeps trying to connect", []string{
		"REDIS_STARTUP_INITIAL_INTERVAL", "REDIS_STARTUP_MAX_INTERVAL", "REDIS_STARTUP_MAX_ELAPSED_TIME",
	}},
	{"a key expires when its budget is whole again", []string{"EXPIRATION_JITTER_MAX_SECONDS"}},
	{"Memcached is not supported", []string{
		"MEMCACHE_HOST_PORT", "MEMCACHE_MAX_IDLE_CONNS", "MEMCACHE_SRV", "MEMCACHE_SRV_REFRESH", "MEMCACHE_TLS",
		"MEMCACHE_TLS_CLIENT_CERT", "MEMCACHE_TLS_CLIENT_KEY", "MEMCACHE_TLS_CACERT", "MEMCACHE_TLS_SKIP_HOSTNAME_VERIFICATION",
	}},
	{"the XDS_CLIENT_BACKOFF_ variables set the waits", []string{"CONFIG_GRPC_XDS_SERVER_CONNECT_RETRY_INTERVAL"}},
	{"envoyproxy/ratelimit does not read it either; GRPC_CLIENT_TLS_CACERT demands client certificates", []string{"GRPC_SERVER_TLS_CA_CERT"}},
	{"metrics are sent every STATS_FLUSH_INTERVAL, and never to the log", []string{
		"GOSTATS_FLUSH_INTERVAL_SECONDS", "GOSTATS_LOGGING_SINK_DISABLED",
	}},
}
