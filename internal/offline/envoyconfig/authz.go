package envoyconfig

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"envoy-rls/internal/feed"
	"envoy-rls/internal/offline/envoyconfig/protoyaml"
)

const authzFilterType = "envoy.extensions.filters.http.ext_authz.v3.ExtAuthz"

// namesThisService tells this service from the other authorization servers that a proxy may ask.
var namesThisService = regexp.MustCompile(`(?i)(^|[^a-z])rls($|[^a-z])|rate[_-]?limit`).MatchString

func (r *reader) asksByAuthz(item *hcmv3.HttpFilter) bool {
	typeName, config := r.Node(item.GetTypedConfig()).Typed()
	service := config.Get("grpc_service")
	return typeName == authzFilterType && service.Present() && namesThisService(item.GetName()+" "+service.Words())
}

// authzFeed follows Envoy's own filter. Each route may give it other context extensions.
func (r *reader) authzFeed(f httpFilter, m manager) {
	_, config := r.Node(f.item.GetTypedConfig()).Typed()
	service := protoyaml.Decode(r.Decoder, config.Get("grpc_service"), new(corev3.GrpcService), protoyaml.Mode{Dialect: protoyaml.Running})
	r.checkGRPC(service, m.proxy)
	var followed []protoyaml.Node
	for _, rt := range m.routes {
		extensions := r.extensionsFor(f.item, rt, m)
		if slices.Contains(followed, extensions) {
			continue
		}
		followed = append(followed, extensions)
		hidden := strings.Contains(extensions.Words(), "[redacted]")
		if hidden {
			r.unchecked("the domain, proxies, claims and metadata in context extensions, which a config dump hides")
			extensions = protoyaml.Node{}
		}
		found := r.newAuthzFeed(config, extensions.Get(feed.DomainExtension), config.Get("failure_mode_allow"))
		found.Timeout, found.Hidden = service.GetTimeout().AsDuration(), hidden
		if hidden {
			continue
		}
		if config.Get("metadata_context_namespaces").Present() {
			for part := range strings.FieldsSeq(extensions.Get(feed.SetupExtension).Text()) {
				found.Parts = append(found.Parts, feed.Part(part))
			}
		}
		found.Unverified = r.whyUnverified(cmp.Or(extensions.Get(feed.PayloadExtension).Text(), feed.DefaultJWTPayload), f, m)
		r.noteHops(extensions.Get(feed.HopsKey))
	}
}

// extensionsFor returns the most specific context extensions that a route gives a filter.
func (r *reader) extensionsFor(item *hcmv3.HttpFilter, rt route, m manager) (extensions protoyaml.Node) {
	var levels []protoyaml.Node
	if m.origin == excerpt {
		levels = append(levels, r.looseSettings.Get(item.GetName()))
	}
	for _, configs := range rt.filterConfigs() {
		if packed := configs[item.GetName()]; packed != nil {
			levels = append(levels, r.Node(packed))
		}
	}
	for _, level := range levels {
		if _, settings := level.Typed(); settings.Get("check_settings", "context_extensions").Present() {
			extensions = settings.Get("check_settings", "context_extensions")
		}
	}
	return extensions
}

func (r *reader) newAuthzFeed(at, domain, failsOpen protoyaml.Node) *Feed {
	named := Domain{domain.Text(), cmp.Or(domain, at).Source()}
	f := &Feed{Send: Send{Filter: &Filter{Source: at.Source(), Domain: named}, Domain: named}, Authz: true, FailsOpen: failsOpen.True()}
	r.config.Filters = append(r.config.Filters, f.Filter)
	r.addFeed(f)
	return f
}

func (r *reader) noteHops(hops protoyaml.Node) {
	if !hops.Present() {
		r.unchecked("that the service's --trusted-hops is the number of HTTP proxies in front of Envoy")
	} else if hops.Text() != "0" {
		r.unchecked(trustedProxies)
	}
}

// authorizations are the resources with which meshes ask an authorization server.
type authorizations struct {
	policies  []protoyaml.Node // Istio's, with the action CUSTOM
	providers []protoyaml.Node // of its meshConfig
	hasMesh   bool             // a meshConfig is given
}

// readAuthorization reports whether it has taken all there is to take of a Kubernetes object.
func (r *reader) readAuthorization(object protoyaml.Node) bool {
	spec, a := object.Get("spec"), &r.authorizations
	switch kind := object.Get("kind").Text(); {
	case kind == "AuthorizationPolicy" && spec.Get("action").Text() == "CUSTOM":
		a.policies = append(a.policies, object)
	case kind == "IstioOperator":
		a.addMesh(spec.Get("meshConfig"))
	case kind == "ConfigMap" && object.Get("data", "mesh").Present():
		documents, faults := protoyaml.Parse(object.Get("data", "mesh").Embedded("mesh"))
		r.add(faults...)
		for _, mesh := range documents {
			a.addMesh(mesh)
		}
	case kind == "SecurityPolicy" && namesThisService(spec.Get("extAuth", "grpc").Words()):
		r.followSecurityPolicy(spec.Get("extAuth"))
	default:
		return false
	}
	return true
}

func (a *authorizations) addMesh(config protoyaml.Node) {
	a.providers, a.hasMesh = append(a.providers, config.Get("extensionProviders").Items()...), true
}

func (r *reader) followSecurityPolicy(auth protoyaml.Node) {
	extensions := map[string]protoyaml.Node{}
	for _, e := range auth.Get("contextExtensions").Items() {
		extensions[e.Get("name").Text()] = e.Get("value")
	}
	f := r.newAuthzFeed(auth, extensions[feed.DomainExtension], auth.Get("failOpen"))
	f.Timeout = durationOf(auth.Get("timeout"))
	r.noteHops(extensions[feed.HopsKey])
	r.unchecked("that Envoy Gateway has accepted the SecurityPolicy, and that no other takes its place on a route")
}

// durationOf gives 0 for one that is missing or unreadable.
func durationOf(n protoyaml.Node) time.Duration {
	d, _ := time.ParseDuration(n.Text())
	return d
}

func (r *reader) followAuthorizations() {
	for _, policy := range r.authorizations.policies {
		r.followCustomPolicy(policy)
	}
	for _, settings := range r.contour.settings {
		r.followContourAuth(settings.Get("globalExtAuth"), settings.Get("globalExtAuth", "extensionService").Text())
	}
	for _, spec := range r.contour.proxies {
		auth := spec.Get("virtualhost", "authorization")
		r.followContourAuth(auth, auth.Get("extensionRef", "namespace").Text()+"/"+auth.Get("extensionRef", "name").Text())
	}
}

func (r *reader) followCustomPolicy(policy protoyaml.Node) {
	a, name := &r.authorizations, policy.Get("spec", "provider", "name")
	i := slices.IndexFunc(a.providers, func(p protoyaml.Node) bool { return p.Get("name").Text() == name.Text() })
	var server protoyaml.Node
	if i >= 0 {
		server = a.providers[i].Get("envoyExtAuthzGrpc")
	}
	if !namesThisService(name.Text() + " " + server.Get("service").Text()) {
		return
	}
	f := r.newAuthzFeed(cmp.Or(server, name), protoyaml.Node{}, server.Get("failOpen"))
	f.Timeout = durationOf(server.Get("timeout"))
	r.noteHops(protoyaml.Node{})
	switch {
	case server.Present():
		r.checkIstioCluster("outbound|"+server.Get("port").Text()+"||"+server.Get("service").Text(), server.Source())
	case a.hasMesh:
		f.FailsOpen = true
		r.errorf(name.Source(), "the meshConfig has no envoyExtAuthzGrpc provider %q, so Istio refuses every request; add it", name.Text())
	default:
		f.FailsOpen = true
		r.unchecked("that Istio's meshConfig has the provider %q, without which it refuses every request; give Istio's ConfigMap too", name.Text())
	}
	if len(policy.Get("spec", "rules").Items()) == 0 {
		r.errorf(policy.Get("spec").Source(), "a policy without rules takes no request, so nothing is limited; write rules: [{}]")
	}
	for _, other := range a.policies {
		if rival := other.Get("spec", "provider", "name"); rival.Text() != name.Text() && selectedBy(other).overlaps(selectedBy(policy)) {
			r.warnf(name.Source(), "the policy at %s may give the same pods the provider %q. With two, Istio refuses every request, unless istiod has "+
				"PILOT_ENABLE_MULTIPLE_CUSTOM_AUTHZ_PROVIDERS", other.Source(), rival.Text())
		}
	}
}

// followContourAuth is given the ExtensionService as NAMESPACE/NAME.
func (r *reader) followContourAuth(auth protoyaml.Node, extension string) {
	if !namesThisService(extension) {
		return
	}
	context := auth.Get("authPolicy", "context")
	f := r.newAuthzFeed(auth, context.Get(feed.DomainExtension), auth.Get("failOpen"))
	f.Timeout = durationOf(auth.Get("responseTimeout"))
	r.noteHops(context.Get(feed.HopsKey))
	for _, service := range r.contour.services {
		if extension == service.Get("metadata", "namespace").Text()+"/"+service.Get("metadata", "name").Text() {
			r.checkExtensionProtocol(service.Get("spec"))
		}
	}
}
