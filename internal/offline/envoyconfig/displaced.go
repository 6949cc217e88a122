package envoyconfig

import (
	"slices"

	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	"google.golang.org/protobuf/proto"

	"envoy-rls/internal/limits"
)

// displacement is a descriptor that a route would send, were it not for the route's own configuration.
type displacement struct {
	descriptor *Descriptor
	route      limits.Source
	owner      string // whose the descriptor is
	fix        string
}

// noteDisplaced compares what a filter sends on a route with what it would send on a plain route of that virtual host.
func (r *reader) noteDisplaced(f httpFilter, rt route, uses []use) {
	perRoute, enabled := r.configFor(rt, f)
	plain := route{table: rt.table, host: rt.host}
	inheritedConfig, hostEnabled := r.configFor(plain, f)
	if rt.entry == nil || !enabled || !hostEnabled || !rt.limited() || perRoute.GetVhRateLimits() == httpv3.RateLimitPerRoute_IGNORE {
		return
	}
	inherited, inheritedEmbedded := plain.rateLimits(f, inheritedConfig)
	_, embedded := rt.rateLimits(f, perRoute)
	d := displacement{route: r.At(rt.entry), owner: "the virtual host's", fix: "repeat it on the route"}
	switch {
	case !embedded && !inheritedEmbedded:
		d.fix = "set vh_rate_limits: INCLUDE in the route's RateLimitPerRoute"
	case perRoute.GetVhRateLimits() == httpv3.RateLimitPerRoute_INCLUDE && !inheritedEmbedded:
		return // That has a finding of its own.
	case inheritedEmbedded && len(inheritedConfig.GetRateLimits()) == 0:
		d.owner = "the filter's"
	}
	for _, item := range inherited {
		d.descriptor = r.descriptor(item)
		repeats := func(u use) bool { return proto.Equal(u.item, item) || sameShape(u.Descriptor, d.descriptor) }
		if !slices.ContainsFunc(uses, repeats) {
			r.displaced = append(r.displaced, d)
		}
	}
}

func sameShape(a, b *Descriptor) bool {
	return len(a.Shapes) > 0 && len(b.Shapes) > 0 && a.Shapes[0].String() == b.Shapes[0].String()
}

// reportDisplaced leaves out a descriptor that no route sends, which has a finding of its own.
func (r *reader) reportDisplaced() {
	for _, d := range r.displaced {
		if len(d.descriptor.Sends) > 0 {
			r.warnf(d.route, "this route does not send %s rate_limits at %s, so its requests escape that limit: a route's own configuration "+
				"takes its place; %s or, if that is meant, set vh_rate_limits: IGNORE", d.owner, d.descriptor.Source, d.fix)
		}
	}
}
