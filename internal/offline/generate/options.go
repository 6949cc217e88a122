package generate

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"envoy-rls/internal/feed"
)

// Target is what to write configuration for.
type Target string

// The targets.
const (
	Envoy        Target = "envoy"
	Filters      Target = "filters"
	Istio        Target = "istio"
	Helm         Target = "helm"
	EnvoyGateway Target = "envoy-gateway"
	Contour      Target = "contour"
)

// API is the one by which Envoy asks the service.
type API string

// The APIs.
const (
	RateLimit API = "ratelimit"
	Authz     API = "authz"
)

// Proxy is a kind of Istio's proxies.
type Proxy string

// The kinds of proxy.
const (
	Gateway  Proxy = "gateway"
	Sidecar  Proxy = "sidecar"
	Waypoint Proxy = "waypoint"
)

// What users may choose from.
var (
	Targets = []Target{Envoy, Filters, Istio, Helm, EnvoyGateway, Contour}
	APIs    = []API{RateLimit, Authz}
	Proxies = []Proxy{Gateway, Sidecar, Waypoint}
)

// DefaultMaxBody is the size of Envoy's buffer for a request, unless a listener sets another.
const DefaultMaxBody = 1 << 20

// Options are the user's choices. Each is named after its flag, and all but Target have defaults.
type Options struct {
	Target      Target
	Via         API
	Service     Address
	TrustedHops uint32
	MaxBody     uint32 // bytes of a request's body that are read
	JWTPayload  string // the payload_in_metadata of Envoy's JWT filter

	// Of a whole Envoy.
	Listen, Upstream, Admin Address
	JWKS, JWTIssuer         string
	JWTAudiences            []string

	// Of a mesh.
	Proxy     Proxy
	Namespace string
	Selector  map[string]string
	Gateway   string

	RuleFiles map[string]string // for the chart to hold: their texts, by name without an extension
}

func (o Options) inCluster() bool { return o.Target != Envoy && o.Target != Filters }

func (o Options) ofIstio() bool { return o.Target == Istio || o.Target == Helm }

func (o Options) withDefaults() Options {
	if o.Target == EnvoyGateway || o.Target == Contour {
		o.Via = cmp.Or(o.Via, Authz)
	}
	if o.inCluster() {
		o.Service = cmp.Or(o.Service, Address{"envoy-rls.envoy-rls.svc.cluster.local", 8081})
	}
	if o.ofIstio() {
		o.Proxy = cmp.Or(o.Proxy, Gateway)
	}
	if o.Proxy == Waypoint {
		o.Gateway = cmp.Or(o.Gateway, "waypoint")
	}
	if o.Proxy == Gateway && o.Gateway == "" {
		o.Namespace = cmp.Or(o.Namespace, "istio-system")
	}
	if o.Target == EnvoyGateway {
		o.Gateway = cmp.Or(o.Gateway, "eg")
	}
	if o.Target == Contour {
		o.Namespace = cmp.Or(o.Namespace, "projectcontour")
	}
	o.Via = cmp.Or(o.Via, RateLimit)
	o.Namespace = cmp.Or(o.Namespace, "default")
	o.Service = cmp.Or(o.Service, Address{"127.0.0.1", 8081})
	o.Listen = cmp.Or(o.Listen, Address{"0.0.0.0", 10000})
	o.MaxBody = cmp.Or(o.MaxBody, DefaultMaxBody)
	o.JWTPayload = cmp.Or(o.JWTPayload, feed.DefaultJWTPayload)
	return o
}

// Validate finds the choices that are unknown or do not go together.
func (o Options) Validate() error {
	o = o.withDefaults()
	_, _, isService := o.Service.inKubernetes()
	switch {
	case !slices.Contains(Targets, o.Target):
		return fmt.Errorf("--for must be one of %v", Targets)
	case !slices.Contains(APIs, o.Via):
		return fmt.Errorf("--via must be one of %v", APIs)
	case o.ofIstio() && !slices.Contains(Proxies, o.Proxy):
		return fmt.Errorf("--proxy must be one of %v", Proxies)
	case o.Via == RateLimit && (o.Target == EnvoyGateway || o.Target == Contour):
		return fmt.Errorf("--for %s works only with --via authz", o.Target)
	case o.Target == Envoy && o.Upstream == Address{}:
		return errors.New("--for envoy needs --upstream, the host:port of the application")
	case !o.Listen.isIP() || o.Admin != Address{} && !o.Admin.isIP():
		return errors.New("--listen and --admin take an IP address and a port, such as 127.0.0.1:10000")
	case o.inCluster() && !isService:
		return errors.New("in a cluster, --service is NAME.NAMESPACE.svc.cluster.local:PORT")
	case o.Proxy == Sidecar && len(o.Selector) == 0:
		return errors.New("--proxy sidecar needs --selector, the labels of the pods to limit")
	case len(o.Selector) > 0 && o.Gateway != "":
		return errors.New("a Gateway or a waypoint is chosen by --gateway, and other pods by --selector; Istio refuses both")
	case o.TrustedHops > 0 && o.Via == RateLimit && o.Target == Filters:
		return errors.New("in place of --trusted-hops, set xff_num_trusted_hops on your connection manager")
	case o.TrustedHops > 0 && o.Via == RateLimit && o.Proxy == Gateway:
		return errors.New("in place of --trusted-hops, set gatewayTopology.numTrustedProxies on the gateway")
	case !kubernetesName(o.Namespace) || o.Gateway != "" && !kubernetesName(o.Gateway):
		return errors.New("--namespace and --gateway take lower-case letters, digits, dots and dashes")
	default:
		return nil
	}
}

var kubernetesName = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`).MatchString

// Address is a host and a port. A pointer to one is a flag's value.
type Address struct {
	Host string
	Port uint16
}

var hostName = regexp.MustCompile(`^\w[-.\w]*$`).MatchString

// Set reads host:port. Without a host, it means all of this machine's addresses.
func (a *Address) Set(text string) error {
	host, digits, err := net.SplitHostPort(text)
	port, _ := strconv.ParseUint(digits, 10, 32)
	*a = Address{cmp.Or(host, "0.0.0.0"), uint16(port)}
	if err != nil || port == 0 || port != uint64(a.Port) || !a.isIP() && !hostName(a.Host) {
		return errors.New("want host:port, such as localhost:8000, with no scheme or path")
	}
	return nil
}

func (a Address) String() string {
	if a == (Address{}) {
		return ""
	}
	return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port)))
}

// Type names the value in a command's help.
func (Address) Type() string { return "host:port" }

func (a Address) isIP() bool {
	_, err := netip.ParseAddr(a.Host)
	return err == nil
}

// inKubernetes takes the host for NAME.NAMESPACE.svc.ZONE.
func (a Address) inKubernetes() (service, namespace string, ok bool) {
	labels := strings.SplitN(a.Host, ".", 4)
	if len(labels) < 4 || labels[2] != "svc" {
		return "", "", false
	}
	return labels[0], labels[1], true
}
