package envoyconfig

import (
	"cmp"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/internal/offline/envoyconfig/protoyaml"
)

// contour is what Contour makes Envoy's configuration from.
type contour struct {
	proxies  []protoyaml.Node // the specs of HTTPProxies
	settings []protoyaml.Node // its configuration, which has rateLimitService
	services []protoyaml.Node // ExtensionServices
}

// followHTTPProxies translates each policy into rate_limits, as Contour does, and sends them through its one filter.
func (r *reader) followHTTPProxies() {
	var service protoyaml.Node
	for _, settings := range r.contour.settings {
		if settings.Get("rateLimitService").Present() {
			service = settings.Get("rateLimitService")
		}
	}
	policies := []protoyaml.Node{service.Get("defaultGlobalRateLimitPolicy")}
	for _, spec := range r.contour.proxies {
		for _, level := range append(spec.Get("routes").Items(), spec.Get("virtualhost")) {
			policies = append(policies, level.Get("rateLimitPolicy", "global"))
		}
	}
	for _, policy := range policies {
		if !policy.Get("descriptors").Present() || policy.Get("disabled").True() {
			continue
		}
		f := r.contourFilter(service, policy)
		rt := route{host: &routev3.VirtualHost{RateLimits: r.contourRateLimits(policy)}}
		r.followRoute(rt, []httpFilter{f}, manager{new(hcmv3.HttpConnectionManager), new(proxy), nil, excerpt})
	}
}

// contourFilter stands at the policy if Contour's configuration is not given.
func (r *reader) contourFilter(service, policy protoyaml.Node) httpFilter {
	config := protoyaml.Place(r.Decoder, cmp.Or(service, policy), &httpv3.RateLimit{Domain: service.Get("domain").Text()})
	f := httpFilter{Send: r.filter(config, config.GetDomain()), config: config, item: &hcmv3.HttpFilter{Name: rateLimitName}}
	r.unchecked("that Contour has accepted each HTTPProxy, and how it finds the client's address")
	switch {
	case !service.Present():
		r.unchecked("Contour's domain, and its way to the service; give its ConfigMap or ContourConfiguration too")
	case config.GetDomain() == "":
		r.errorf(service.Source(), "Envoy refuses the filter that Contour makes without a domain; set rateLimitService.domain")
	}
	named := service.Get("extensionService")
	for _, extension := range r.contour.services {
		name, spec := extension.Get("metadata", "name").Text(), extension.Get("spec")
		if named.Get("name").Text() != name && named.Text() != extension.Get("metadata", "namespace").Text()+"/"+name {
			continue
		}
		r.checkExtensionProtocol(spec)
		// "infinity" gives 0, which is none.
		f.Timeout, _ = time.ParseDuration(cmp.Or(spec.Get("timeoutPolicy", "response").Text(), defaultTimeout.String()))
	}
	return f
}

// checkExtensionProtocol takes the spec of an ExtensionService.
func (r *reader) checkExtensionProtocol(spec protoyaml.Node) {
	if !spec.Get("protocol").Present() && !spec.Get("validation").Present() {
		r.warnf(spec.Source(), "Contour calls an ExtensionService over TLS, so no call reaches a service without it; set protocol: h2c, or h2 for TLS")
	} else if spec.Get("protocol").Text() != "h2c" {
		r.unchecked("that the service has TLS, which Contour uses unless the ExtensionService has protocol: h2c")
	}
}

func (r *reader) contourRateLimits(policy protoyaml.Node) (items []*routev3.RateLimit) {
	for _, descriptor := range policy.Get("descriptors").Items() {
		item := protoyaml.Place(r.Decoder, descriptor, new(routev3.RateLimit))
		for _, e := range descriptor.Get("entries").Items() {
			action, kinds := new(routev3.RateLimit_Action), 0
			for kind, fields := range e.Fields() {
				action, kinds = r.contourAction(kind.Text(), fields), kinds+1
			}
			if kinds != 1 || action.GetActionSpecifier() == nil {
				r.errorf(e.Source(), "Contour refuses an entry unless it has exactly one of genericKey, remoteAddress: {}, "+
					"requestHeader and requestHeaderValueMatch")
			}
			item.Actions = append(item.Actions, protoyaml.Place(r.Decoder, e, action))
		}
		items = append(items, item)
	}
	return items
}

func (r *reader) contourAction(kind string, fields protoyaml.Node) *routev3.RateLimit_Action {
	action := new(routev3.RateLimit_Action)
	required := func(field string) string {
		if fields.Get(field).Text() == "" {
			r.errorf(fields.Source(), "Contour refuses %s without %s", kind, field)
		}
		return fields.Get(field).Text()
	}
	switch {
	case !fields.IsObject():
	case kind == "remoteAddress":
		action.ActionSpecifier = &routev3.RateLimit_Action_RemoteAddress_{RemoteAddress: new(routev3.RateLimit_Action_RemoteAddress)}
	case kind == "genericKey":
		action.ActionSpecifier = &routev3.RateLimit_Action_GenericKey_{GenericKey: &routev3.RateLimit_Action_GenericKey{
			DescriptorKey: fields.Get("key").Text(), DescriptorValue: required("value"),
		}}
	case kind == "requestHeader":
		action.ActionSpecifier = &routev3.RateLimit_Action_RequestHeaders_{RequestHeaders: &routev3.RateLimit_Action_RequestHeaders{
			HeaderName: required("headerName"), DescriptorKey: required("descriptorKey"),
		}}
	case kind == "requestHeaderValueMatch":
		expect := fields.Get("expectMatch")
		match := &routev3.RateLimit_Action_HeaderValueMatch{DescriptorValue: required("value"), ExpectMatch: wrapperspb.Bool(!expect.Present() || expect.True())}
		for _, condition := range fields.Get("headers").Items() {
			match.Headers = append(match.Headers, protoyaml.Place(r.Decoder, condition, contourMatcher(condition)))
		}
		action.ActionSpecifier = &routev3.RateLimit_Action_HeaderValueMatch_{HeaderValueMatch: match}
	}
	return action
}

// contourMatcher keeps an exact condition as it is. Of any other it keeps only enough to tell it from the rest.
func contourMatcher(condition protoyaml.Node) *routev3.HeaderMatcher {
	text := &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Contains{Contains: condition.Words()}, IgnoreCase: condition.Get("ignoreCase").True()}
	if exact := condition.Get("exact"); exact.Present() {
		text.MatchPattern = &matcherv3.StringMatcher_Exact{Exact: exact.Text()}
	}
	return &routev3.HeaderMatcher{Name: condition.Get("name").Text(), HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: text}}
}
