package server

import (
	"time"

	"envoy-rls/internal/authz"
	"envoy-rls/internal/certs"
	"envoy-rls/internal/config"
	"envoy-rls/internal/config/xds"
	"envoy-rls/internal/notify"
	"envoy-rls/internal/redisbackend/iam"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/rls"
	"envoy-rls/internal/telemetry"
)

// Config is all that an operator chooses about a [Server], with the defaults already applied. Where it holds another
// package's options, it holds only their plain values: [New] adds the loggers, observers and TLS configurations.
type Config struct {
	Rules     Rules
	Answers   Answers
	Redis     Redis
	GRPC      GRPC
	HTTP      HTTP
	Admin     Admin
	Life      Life
	Telemetry Telemetry
	Webhook   notify.Webhook
}

// Rules says where rules come from.
type Rules struct {
	Path    string // empty if they come over xDS
	Options config.Options
	XDS     xds.Options
	XDSTLS  TLS
}

// Answers shape every verdict and response.
type Answers struct {
	Shadow, Quota  bool
	LimitHeaders   *rls.HeaderNames // on responses; nil if off
	RequestHeaders *rls.HeaderNames // on requests to the upstream; nil if off
	UnitHeaders    bool
	EchoMetadata   bool
	Authz          authz.Options

	Replicas        int // how many share the limits, as long as no Redis has told
	MaxHeld         int // replies that all replicas together may be delaying
	LocalCacheBytes int // envoyproxy/ratelimit's setting, of which only whether it is 0 matters
	MemoryCounters  int // that this replica keeps in its own memory
}

// Redis says where counters are.
type Redis struct {
	On        bool // otherwise they are in memory
	Options   redisconn.Options
	TLS       TLS
	AWS       *iam.AWS // if set, logins are by AWS's IAM
	Google    bool     // logins are by Google's IAM
	CrossSlot bool     // send a Cluster node one script for a whole batch, if it allows that
	Adopt     bool     // carry over what envoyproxy/ratelimit has counted there
	AdoptOnce bool     // only in the windows that were running when this service took its place
}

// TLS is one side of a kind of connection.
type TLS struct {
	On bool
	certs.Options
}

// GRPC is the port that Envoy calls.
type GRPC struct {
	Addr                                 string // host:port or unix:PATH
	TLS                                  TLS
	MaxConnectionAge, ConnectionAgeGrace time.Duration
}

// HTTP is the port of /healthcheck, /metrics and /json.
type HTTP struct {
	Addr string
	JSON bool
}

// Admin is the port of the status page.
type Admin struct {
	Addr       string
	Token      string
	ReadToken  string
	HideValues bool
}

// Life says when the service is ready, and how it stops.
type Life struct {
	StartWithoutRules bool          // start, and be ready, before any rules have loaded
	NeedsDomain       bool          // be unready while the rules have no domain
	NeedsRedis        bool          // be unready while no Redis primary answers
	Drain             time.Duration // how long to serve on, unready, after being told to stop
}

// Telemetry says where metrics and traces go.
type Telemetry struct {
	Options                        telemetry.Options
	PrometheusAddr, PrometheusPath string
}
