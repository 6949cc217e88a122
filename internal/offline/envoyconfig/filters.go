package envoyconfig

import (
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"envoy-rls/internal/offline/envoyconfig/protoyaml"
	"envoy-rls/internal/offline/explain"
)

const defaultTimeout = 20 * time.Millisecond

// manager is an HTTP connection manager, as Envoy would run it.
type manager struct {
	*hcmv3.HttpConnectionManager
	proxy  *proxy
	routes []route
	origin origin
}

// origin says how much of a manager is known.
type origin int

const (
	whole   origin = iota // all of it
	patched               // the order of its filters, but not which of Istio's own it has
	excerpt               // only the rate limit filter
)

// httpFilter is an HTTP rate limit filter in a chain.
type httpFilter struct {
	Send        // to its own domain
	config      *httpv3.RateLimit
	item        *hcmv3.HttpFilter // whose name routes configure it by
	position    int
	conditional bool // a matcher wraps it
}

// followManagers follows all that is written in Envoy's own terms.
func (r *reader) followManagers() {
	for _, f := range r.networkFilters {
		if config := r.networkFilter(f.part, f.proxy); config != nil {
			r.managers = append(r.managers, placed[*hcmv3.HttpConnectionManager]{config, f.proxy})
		}
	}
	discovered := map[*hcmv3.HttpFilter]bool{}
	for _, m := range r.managers {
		for i, item := range m.part.GetHttpFilters() {
			for _, loose := range r.looseFilters {
				if item.GetConfigDiscovery() != nil && loose.part.GetName() == item.GetName() {
					m.part.HttpFilters[i], discovered[loose.part] = protoyaml.Merge(r.Decoder, item, loose.part, false), true
				}
			}
		}
		r.follow(manager{m.part, m.proxy, r.routesOf(m.part), whole})
	}
	for _, loose := range r.looseFilters {
		if !discovered[loose.part] && (r.callsService(loose.part) || r.asksByAuthz(loose.part)) {
			config := &hcmv3.HttpConnectionManager{HttpFilters: []*hcmv3.HttpFilter{loose.part}}
			r.follow(manager{config, loose.proxy, r.routesIn(r.routeConfigs...), excerpt})
			r.unchecked("the order of filters, and how the client's address is found, for a filter that is given without its listener")
		}
	}
}

func (r *reader) callsService(item *hcmv3.HttpFilter) bool {
	return len(protoyaml.Within[*httpv3.RateLimit](r.Decoder, item.GetTypedConfig())) > 0 || item.GetTypedConfig().GetTypeUrl() == quotaFilterType
}

// networkFilter follows a network rate limit filter, or returns a connection manager.
func (r *reader) networkFilter(item *listenerv3.Filter, p *proxy) *hcmv3.HttpConnectionManager {
	if item.GetTypedConfig().GetTypeUrl() == httpFilterType {
		r.errorf(r.At(item), "Envoy refuses an HTTP filter among network filters; move it to the connection manager's http_filters")
	}
	if config := protoyaml.Unpack[*networkv3.RateLimit](r.Decoder, item.GetTypedConfig()); config != nil {
		send := r.filter(config, config.GetDomain())
		send.Timeout = r.timeout(config, config.GetTimeout(), config.GetRateLimitService().GetGrpcService())
		r.checkService(config.GetRateLimitService(), p)
		for _, fixed := range config.GetDescriptors() {
			r.descriptorAt(fixed, func(d *Descriptor) {
				var entries []entry
				for _, e := range fixed.GetEntries() {
					entries = append(entries, entry{Part: fixedPart(e.GetKey(), e.GetValue())})
				}
				d.Shapes, d.OwnLimit = shapes(entries), fixed.GetLimit() != nil
			}).sendBy(send)
		}
	}
	return protoyaml.Unpack[*hcmv3.HttpConnectionManager](r.Decoder, item.GetTypedConfig())
}

// filter returns the one Filter for a configuration, however many chains share it, and the way to its domain.
func (r *reader) filter(config proto.Message, domain string) Send {
	send := Send{Filter: r.filters[r.Node(config)], Domain: Domain{domain, r.At(config, "domain")}}
	if send.Filter == nil {
		send.Filter = &Filter{Source: r.At(config), Domain: send.Domain}
		r.filters[r.Node(config)], r.config.Filters = send.Filter, append(r.config.Filters, send.Filter)
	}
	return send
}

func (r *reader) timeout(config proto.Message, own *durationpb.Duration, service *corev3.GrpcService) time.Duration {
	timeout := defaultTimeout
	if own != nil {
		timeout = own.AsDuration()
	}
	if inner := service.GetTimeout(); inner != nil && own == nil && inner.AsDuration() != timeout {
		r.warnf(r.At(service, "timeout"), "the timeout in grpc_service is ignored, and a call ends after the filter's own timeout, "+
			"which is %s by default; move it beside the domain at %s", timeout, r.At(config, "domain"))
	}
	if timeout > 0 && timeout <= defaultTimeout {
		r.unchecked("that the service answers within the filter's timeout of %s", timeout)
	}
	return timeout
}

// httpFilters checks a manager's chain, and returns its rate limit filters.
func (r *reader) httpFilters(m manager) (filters []httpFilter) {
	chain := m.GetHttpFilters()
	for i, item := range chain {
		r.checkItem(item, chain[:i])
		r.quotaFilters(item, m.proxy)
		for _, config := range protoyaml.Within[*httpv3.RateLimit](r.Decoder, item.GetTypedConfig()) {
			f := httpFilter{r.filter(config, config.GetDomain()), config, item, i, item.GetTypedConfig().GetTypeUrl() != httpFilterType}
			f.Timeout = r.timeout(config, config.GetTimeout(), config.GetRateLimitService().GetGrpcService())
			f.Filter.Routine = f.Filter.Routine || item.GetName() == rateLimitName && slices.ContainsFunc(chain, ofSharedPolicy)
			r.checkService(config.GetRateLimitService(), m.proxy)
			r.checkSwitches(config, m)
			r.checkEmbedded(config.GetRateLimits())
			filters = append(filters, f)
		}
	}
	if last := len(chain) - 1; m.proxy.bootstrap && last >= 0 && r.callsService(chain[last]) && !slices.ContainsFunc(chain, isRouter) {
		r.errorf(r.At(chain[last]), "Envoy refuses http_filters that do not end with the router; add %s", routerName)
	}
	return filters
}

// ofSharedPolicy reports whether Envoy Gateway made the filter for a policy. It then adds one for the listener too.
func ofSharedPolicy(item *hcmv3.HttpFilter) bool {
	return strings.HasPrefix(item.GetName(), rateLimitName+"/")
}

// checkItem finds a rate limit filter that Envoy would not take into a chain.
func (r *reader) checkItem(item *hcmv3.HttpFilter, before []*hcmv3.HttpFilter) {
	switch typeName := item.GetTypedConfig().GetTypeUrl(); {
	case typeName == perRouteType || typeName == networkFilterType:
		r.errorf(r.At(item, "typed_config"), "Envoy refuses %s in http_filters; the filter's type is %s", typeName, httpFilterType)
	case item.GetConfigType() == nil && (item.GetName() == rateLimitName || item.GetName() == "envoy.rate_limit"):
		r.errorf(r.At(item), `Envoy refuses a filter without a typed_config; give it one with the "@type" %s`, httpFilterType)
	case r.callsService(item) && slices.ContainsFunc(before, isRouter):
		r.errorf(r.At(item), "this filter comes after the router, which must be last, so Envoy refuses the listener; "+
			"put it before %s (in an EnvoyFilter, with INSERT_BEFORE)", routerName)
	}
}

// checkSwitches finds the settings that leave a filter nothing to do.
func (r *reader) checkSwitches(config *httpv3.RateLimit, m manager) {
	for _, s := range []struct {
		field, effect string
		share         *corev3.RuntimeFractionalPercent
	}{{"filter_enabled", "asks about", config.GetFilterEnabled()}, {"filter_enforced", "refuses", config.GetFilterEnforced()}} {
		if s.share != nil && s.share.GetDefaultValue().GetNumerator() == 0 {
			r.warnf(r.At(config, s.field), "%s is 0%%, so the filter %s no request unless a runtime value says otherwise; "+
				"set default_value.numerator to 100", s.field, s.effect)
		}
	}
	if config.GetRequestType() == "internal" && m.origin == whole && m.GetInternalAddressConfig() == nil {
		r.warnf(r.At(config, "request_type"), "the filter takes only internal requests, and without an internal_address_config "+
			"Envoy takes none for internal; remove request_type")
	} else if kind := config.GetRequestType(); kind == "internal" || kind == "external" {
		r.unchecked("that Envoy takes the requests for %s, as request_type asks", kind)
	}
}

func isRouter(item *hcmv3.HttpFilter) bool { return kindOf(item) == routerName }

// kindOf returns a filter's usual name, whatever this one is called.
func kindOf(item *hcmv3.HttpFilter) string {
	if rest, ok := strings.CutPrefix(item.GetTypedConfig().GetTypeUrl(), "envoy.extensions.filters.http."); ok {
		kind, _, _ := strings.Cut(rest, ".")
		return filterPrefix + kind
	}
	return item.GetName()
}

func names(filters []httpFilter) string {
	var all []string
	for _, f := range filters {
		all = append(all, f.item.GetName())
	}
	return explain.List(all, ", ")
}
