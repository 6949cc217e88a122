package envoyconfig

import (
	"fmt"
	"regexp"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
)

// use is an item of rate_limits as one filter sends it on one route.
type use struct {
	Send
	item     *routev3.RateLimit
	embedded bool
	filter   httpFilter
	route    route
	manager  manager
}

// follow takes a request of each route through a manager's filters.
func (r *reader) follow(m manager) {
	filters := r.takeFeeds(m, r.httpFilters(m))
	for _, rt := range m.routes {
		r.followRoute(rt, filters, m)
		r.checkUpstream(rt, m)
	}
	for _, f := range filters {
		r.markRoutine(f.Filter, m.proxy)
	}
}

// checkUpstream finds a route of a bootstrap whose cluster is missing. One from xDS may wait for it.
func (r *reader) checkUpstream(rt route, m manager) {
	name, validates := rt.entry.GetRoute().GetCluster(), rt.table.GetValidateClusters()
	if name != "" && m.proxy.bootstrap && m.proxy.allClusters && m.GetRouteConfig() != nil && (validates == nil || validates.GetValue()) &&
		!slices.ContainsFunc(m.proxy.clusters, named(name)) {
		r.errorf(r.At(rt.entry.GetRoute(), "cluster"), "there is no cluster %q, so Envoy refuses the file; %s", name, clusterHint(name, m.proxy.clusters))
	}
}

func (r *reader) followRoute(rt route, filters []httpFilter, m manager) {
	var uses []use
	var sends []Send
	for _, f := range filters {
		for _, u := range r.usesOf(f, rt, m) {
			r.checkCost(u)
			r.checkActions(u)
			r.checkRepeat(u, uses)
			uses, sends = append(uses, u), append(sends, u.Send)
		}
	}
	if len(sends) > 0 {
		r.config.Requests = append(r.config.Requests, sends)
	}
	for _, f := range filters {
		r.noteDisplaced(f, rt, uses)
	}
	r.noteUnsent(rt, filters, uses)
}

// markRoutine allows for control planes that put the same filter on every listener.
func (r *reader) markRoutine(f *Filter, p *proxy) {
	for _, other := range r.config.Filters {
		if p.running && other != f && other.Domain.Name == f.Domain.Name {
			f.Routine, other.Routine = true, true
		}
	}
}

func (r *reader) usesOf(f httpFilter, rt route, m manager) (uses []use) {
	perRoute, enabled := r.configFor(rt, f)
	if !enabled || !rt.limited() {
		return nil
	}
	send := f.Send
	if perRoute.GetDomain() != "" {
		send.Domain = Domain{perRoute.GetDomain(), r.At(perRoute, "domain")}
	}
	items, embedded := rt.rateLimits(f, perRoute)
	if embedded && perRoute.GetVhRateLimits() == httpv3.RateLimitPerRoute_INCLUDE && len(rt.host.GetRateLimits()) > 0 {
		r.warnf(r.At(perRoute, "vh_rate_limits"), "vh_rate_limits is ignored when the filter's configuration has rate_limits, "+
			"so the virtual host's are not sent; repeat them in it")
	}
	for _, item := range items {
		uses = append(uses, use{r.descriptor(item).sendBy(send), item, embedded, f, rt, m})
	}
	return uses
}

// noteUnsent lists all of a route's descriptors, each with the reason that would hold if no route sent it.
func (r *reader) noteUnsent(rt route, filters []httpFilter, uses []use) {
	note := func(item *routev3.RateLimit, name string) *Descriptor {
		d := r.descriptor(item)
		if d.Unsent == "" && len(d.Sends) == 0 {
			d.Unsent = r.whyUnsent(item, name, rt, filters, uses)
		}
		return d
	}
	for _, item := range slices.Concat(rt.host.GetRateLimits(), rt.entry.GetRoute().GetRateLimits()) {
		d := note(item, "")
		d.Local = slices.ContainsFunc(r.localKeys, d.hasKeys)
	}
	for _, config := range rt.namedConfigs() {
		if config.packed.GetTypeUrl() == httpFilterType {
			r.errorf(r.At(config.packed), "Envoy refuses the filter's own type in typed_per_filter_config; use %s", perRouteType)
		}
		r.checkQuotaPerRoute(config.packed)
		perRoute, _ := r.perRouteConfig(config.packed)
		r.checkEmbedded(perRoute.GetRateLimits())
		for _, item := range perRoute.GetRateLimits() {
			note(item, config.name)
		}
		if perRoute.GetOverrideOption() != httpv3.RateLimitPerRoute_DEFAULT {
			r.warnf(r.At(perRoute, "override_option"), "Envoy ignores override_option; use vh_rate_limits")
		}
		if perRoute != nil && len(perRoute.GetRateLimits()) == 0 && len(filters) > 0 {
			r.doubts.note(r.Node(perRoute), r.misaddressed(perRoute, config.name, filters))
		}
	}
}

func (r *reader) misaddressed(perRoute *httpv3.RateLimitPerRoute, name string, filters []httpFilter) doubt {
	if hasFilter(filters, name) {
		return doubt{}
	}
	return suspect(r.At(perRoute), "this is ignored: %s", noSuchFilter(name, filters))
}

func hasFilter(filters []httpFilter, name string) bool {
	return slices.ContainsFunc(filters, func(f httpFilter) bool { return f.item.GetName() == name })
}

func noSuchFilter(name string, filters []httpFilter) string {
	return fmt.Sprintf("its key in typed_per_filter_config is %q, and must be the filter's name, %s", name, names(filters))
}

// whyUnsent is given the item's key in typed_per_filter_config, if it is there.
func (r *reader) whyUnsent(item *routev3.RateLimit, name string, rt route, filters []httpFilter, uses []use) string {
	stage := item.GetStage().GetValue()
	switch {
	case len(filters) == 0:
		return "there is none on its listener or, in Istio, for its namespace, labels and context"
	case rt.hiddenBy != nil:
		return fmt.Sprintf("the route at %s comes first, and takes all of this one's requests; swap them", r.At(rt.hiddenBy))
	case !rt.limited():
		return "a route with a direct_response or a redirect is not limited"
	case name != "" && !hasFilter(filters, name):
		return noSuchFilter(name, filters)
	case name == "" && !slices.ContainsFunc(filters, func(f httpFilter) bool { return f.config.GetStage() == stage }):
		return fmt.Sprintf("its stage is %d, and no filter has that stage", stage)
	case len(uses) > 0:
		return fmt.Sprintf("the rate_limits at %s take its place; repeat it there", uses[0].Descriptor.Source)
	default:
		return r.whyIdle(name, rt, filters[max(0, slices.IndexFunc(filters, func(f httpFilter) bool {
			return f.item.GetName() == name || name == "" && f.config.GetStage() == stage
		}))])
	}
}

// whyIdle says why the filter that an item is meant for sends nothing at all on a route.
func (r *reader) whyIdle(name string, rt route, f httpFilter) string {
	switch perRoute, enabled := r.configFor(rt, f); {
	case !enabled && f.item.GetDisabled():
		return fmt.Sprintf("the filter is disabled at %s, and the route does not enable it in typed_per_filter_config", r.At(f.item, "disabled"))
	case !enabled:
		return "typed_per_filter_config disables the filter on its routes"
	case name != "":
		return fmt.Sprintf("Envoy uses only the most specific RateLimitPerRoute, which is at %s; repeat it there", r.At(perRoute))
	case perRoute.GetVhRateLimits() == httpv3.RateLimitPerRoute_IGNORE:
		return fmt.Sprintf("vh_rate_limits is IGNORE at %s", r.At(perRoute, "vh_rate_limits"))
	default:
		return "the route's own rate_limits take its place, even those of another stage; repeat it there"
	}
}

// checkEmbedded finds what Envoy refuses in the rate_limits of a filter or a RateLimitPerRoute.
func (r *reader) checkEmbedded(items []*routev3.RateLimit) {
	for _, item := range items {
		if item.GetStage() != nil || item.GetDisableKey() != "" {
			r.errorf(r.At(item), "Envoy refuses stage and disable_key in a filter's rate_limits; remove them")
		}
		if cost := item.GetHitsAddend(); cost != nil && (cost.GetNumber() == nil) == (cost.GetFormat() == "") {
			r.errorf(r.At(cost), "Envoy refuses a hits_addend unless it has either a number or a format")
		}
		if cost := item.GetHitsAddend(); len(formatCommand.FindAllString(cost.GetFormat(), -1)) > 1 {
			r.errorf(r.At(cost), "Envoy refuses a format of hits_addend with more than one command; give each an item of its own")
		}
	}
}

// fromResponse finds the format commands that have no value until there is a response.
var fromResponse = regexp.MustCompile(`^%(RESP|RESPONSE_HEADER|TRAILER|RESPONSE_TRAILER|RESPONSE_DURATION|RESPONSE_CODE|BYTES_SENT)\b`).MatchString

func (r *reader) checkCost(u use) {
	switch cost := u.item.GetHitsAddend(); {
	case cost == nil:
	case !u.embedded:
		r.warnf(r.At(cost), "hits_addend is ignored in the rate_limits of a route or a virtual host, so this costs 1; "+
			"move the list to a RateLimitPerRoute in typed_per_filter_config")
	case fromResponse(cost.GetFormat()) && !u.item.GetApplyOnStreamDone():
		r.errorf(r.At(cost), "%s has no value before the response, so the descriptor costs nothing; set apply_on_stream_done: true", cost.GetFormat())
	case cost.GetFormat() != "":
		r.unchecked("that each format of a hits_addend always gives a number; where it does not, Envoy drops the descriptor")
	}
}
