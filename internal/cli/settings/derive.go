package settings

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/redisbackend/iam"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/rls"
	"envoy-rls/internal/server"
)

// raw holds the settings that matter only for what is derived from them.
type raw struct {
	configType word
	runtime    struct {
		root, subdirectory, appDirectory string
		watchRoot                        bool
	}
	nodeMetadata string

	tableLists, tableColumns []string

	chargeAllowed bool
	limitHeaders  bool
	headerNames   rls.HeaderNames

	requestHeaders     bool
	requestHeaderNames rls.HeaderNames

	backendType string
	redis       struct {
		redisconn.Variables
		auth, sentinelAuth string
	}

	awsAuth bool
	aws     iam.AWS

	grpc, http, admin hostPort
	grpcSocket        string
	logFormat         string
}

type hostPort struct {
	host string
	port int
}

func (h hostPort) String() string {
	return net.JoinHostPort(strings.Trim(h.host, "[]"), strconv.Itoa(h.port))
}

// The values of CONFIG_TYPE.
const (
	fromFiles word = "FILE"
	fromXDS   word = "GRPC_XDS_SOTW"
)

// inheritedRedis is where envoyproxy/ratelimit looks for Redis if it is not told.
const inheritedRedis = "/var/run/nutcracker/ratelimit.sock"

// dropIn reports whether the service stands in for envoyproxy/ratelimit, and so has that program's defaults.
func (s *Settings) dropIn() bool { return !s.given("--config") }

// ToldWhereRulesAre is false if nothing but a default says so.
func (s *Settings) ToldWhereRulesAre() bool {
	return s.given("--config") || s.given("RUNTIME_ROOT") || s.raw.configType == fromXDS
}

func (s *Settings) derive() error {
	if s.raw.limitHeaders {
		s.Answers.LimitHeaders = &s.raw.headerNames
	}
	if s.raw.requestHeaders {
		s.Answers.RequestHeaders = &s.raw.requestHeaderNames
	}
	s.deriveCharge()
	s.derivePorts()
	s.deriveTelemetry()
	return errors.Join(s.deriveRules(), s.deriveRedis(), s.checkTokens(), s.deriveWebhook())
}

// deriveWebhook does not repeat the URL in its error, since many a receiver's holds a secret.
func (s *Settings) deriveWebhook() error {
	if s.Webhook.URL = strings.TrimSpace(s.Webhook.URL); s.Webhook.URL == "" {
		if s.given("--webhook-secret") {
			s.warn(s.sources["--webhook-secret"], "there is no --webhook")
		}
		return nil
	}
	if u, err := url.Parse(s.Webhook.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return fmt.Errorf("%s: want a URL that starts with http:// or https:// and a host", s.sources["--webhook"])
	}
	return nil
}

func (s *Settings) checkTokens() error {
	if token := strings.TrimSpace(s.Admin.Token); token != "" && token == strings.TrimSpace(s.Admin.ReadToken) {
		return fmt.Errorf("%s and %s are the same; give each a secret of its own", s.sources["--admin-token"], s.sources["--admin-read-token"])
	}
	return nil
}

func (s *Settings) deriveRules() error {
	rules, runtime := &s.Rules, s.raw.runtime
	switch {
	case s.raw.configType == fromXDS && !s.dropIn():
		return fmt.Errorf("%s and CONFIG_TYPE=%s both say where rules come from", s.sources["--config"], fromXDS)
	case s.raw.configType == fromXDS:
		rules.XDS.NodeMetadata, _ = splitPairs(s.raw.nodeMetadata, "=")
		s.settleTLS(&rules.XDSTLS, "CONFIG_GRPC_XDS_SERVER_USE_TLS",
			"CONFIG_GRPC_XDS_SERVER_TLS_CACERT", "CONFIG_GRPC_XDS_SERVER_TLS_SAN", "CONFIG_GRPC_XDS_CLIENT_TLS_CERT")
	case !s.dropIn() && rules.Path == "":
		return errors.New("--config is empty")
	case !s.dropIn():
		rules.Options.IgnoreDotFiles = true // Editors leave such files beside the one being edited.
		s.overruled("--config", "RUNTIME_ROOT", "RUNTIME_SUBDIRECTORY", "RUNTIME_APPDIRECTORY")
	case runtime.watchRoot:
		rules.Path, rules.Options.Prefix = filepath.Join(runtime.root, runtime.subdirectory), runtime.appDirectory
	default:
		rules.Path = filepath.Join(runtime.root, runtime.subdirectory, runtime.appDirectory)
	}
	return nil
}

func (s *Settings) deriveCharge() {
	if defaults := &s.Rules.Options.Defaults; s.raw.chargeAllowed {
		defaults.Charge = cmp.Or(defaults.Charge, limits.ChargeAllowed)
		s.overruled("--charge", "STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT")
	}
}

func (s *Settings) deriveRedis() (err error) {
	if !strings.EqualFold(s.raw.backendType, "redis") {
		return fmt.Errorf("BACKEND_TYPE is %q, but counters can be kept only in Redis: set BACKEND_TYPE=redis and REDIS_URL", s.raw.backendType)
	}
	redis, raw := &s.Redis, s.raw.redis
	if redis.On = s.dropIn() || s.given("--redis"); !redis.On {
		return s.withoutRedis()
	}
	if s.dropIn() && !s.given("--adopt-counters") {
		redis.Adopt, redis.AdoptOnce = true, true
	}
	redis.Options.Timeout = cmp.Or(redis.Options.Timeout, redisconn.DefaultTimeout)
	target := &redis.Options.Target
	if s.given("--redis") && !s.inherited("--redis") {
		if *target, err = redisconn.ParseURL(raw.URL); err != nil {
			return fmt.Errorf("%s: %w", s.sources["--redis"], err)
		}
		s.overruled("--redis", "REDIS_TYPE", "REDIS_SOCKET_TYPE")
	} else {
		raw.URL = cmp.Or(raw.URL, inheritedRedis)
		if *target, err = raw.Target(); err != nil {
			return err
		}
	}
	target.SetAuth(raw.auth, raw.sentinelAuth)
	redis.TLS.On = redis.TLS.On || target.TLS
	s.settleTLS(&redis.TLS, "REDIS_TLS", "--redis-tls-ca", "--redis-tls-cert", "--redis-tls-key", "--redis-tls-any-name")
	target.TLS = redis.TLS.On
	return s.deriveIAM()
}

// withoutRedis tells a user who meant to give one that these settings are not enough.
func (s *Settings) withoutRedis() error {
	if s.Redis.Adopt {
		return fmt.Errorf("%s needs --redis", s.sources["--adopt-counters"])
	}
	for _, name := range []string{
		"--redis-auth", "--redis-auth-file", "--redis-password-file", "--redis-aws-iam-auth", "--redis-gcp-iam-auth", "--redis-tls", "--redis-prefix", "REDIS_TYPE",
	} {
		if s.given(name) {
			s.warn(s.sources[name], "neither --redis nor REDIS_URL is given")
		}
	}
	return nil
}

func (s *Settings) derivePorts() {
	if !s.dropIn() {
		s.raw.admin.host = cmp.Or(s.raw.admin.host, "127.0.0.1")
	}
	grpcAddr := s.raw.grpc.String()
	if s.raw.grpcSocket != "" {
		grpcAddr = server.UnixPrefix + s.raw.grpcSocket
	}
	s.settleAddr(&s.GRPC.Addr, "--grpc-addr", grpcAddr, "GRPC_HOST", "GRPC_PORT", "GRPC_UDS")
	s.settleAddr(&s.HTTP.Addr, "--http-addr", s.raw.http.String(), "HOST", "PORT")
	s.settleAddr(&s.Admin.Addr, "--admin-addr", s.raw.admin.String(), "DEBUG_HOST", "DEBUG_PORT")

	tls := &s.GRPC.TLS
	s.settleTLS(tls, "GRPC_SERVER_USE_TLS", "--tls-cert", "--tls-key", "--tls-client-ca", "--tls-client-san")
	if tls.On && tls.CA == "" && s.inherited("--tls-client-san") {
		tls.PeerName = ""
		s.warn("GRPC_CLIENT_TLS_SAN", "without GRPC_CLIENT_TLS_CACERT no client is asked for a certificate")
	}
	if !s.given("--http-json") {
		s.HTTP.JSON = !tls.On || tls.CA == "" // It would be a way around the certificates.
	}
}

func (s *Settings) deriveTelemetry() {
	stats := &s.Telemetry.Options.Stats
	if !s.given("USE_STATSD") {
		stats.StatsD = s.dropIn() && !stats.Prometheus && !stats.DogStatsD
	}
	s.Log.JSON = strings.EqualFold(s.raw.logFormat, "json")
	if !s.Log.JSON && !strings.EqualFold(s.raw.logFormat, "text") { // envoyproxy/ratelimit takes any other word for text.
		s.warn(s.sources["--log-format"], "the formats are text and json")
	}
}

func (s *Settings) settleAddr(addr *string, flag, fromVariables string, variables ...string) {
	if !s.given(flag) {
		*addr = fromVariables
	}
	s.overruled(flag, variables...)
}

// settleTLS turns TLS on if a flag gives any of its details. envoyproxy/ratelimit's variables need their switch.
func (s *Settings) settleTLS(tls *server.TLS, switchName string, details ...string) {
	for _, name := range details {
		tls.On = tls.On || strings.HasPrefix(name, "--") && s.given(name) && !s.inherited(name)
	}
	for _, name := range details {
		if !tls.On && s.given(name) {
			s.warn(s.sources[name], switchName+" is not true, so there is no TLS")
		}
	}
}

// overruled warns of each of the others that is given, if the flag is too.
func (s *Settings) overruled(flag string, others ...string) {
	for _, name := range others {
		if s.given(flag) && s.given(name) {
			s.warn(name, s.sources[flag]+" is given")
		}
	}
}
