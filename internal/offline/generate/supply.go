package generate

import (
	"errors"
	"fmt"

	"envoy-rls/internal/feed"
	"envoy-rls/internal/policy"
)

// checkSupply names each limit that needs what the target cannot send.
func (g generator) checkSupply() error {
	var problems []error
	refuse := func(item *policy.Item, what, why string) {
		if why != "" {
			problems = append(problems, fmt.Errorf("%s: the limit %q has %s, and %s", item.Source, item.Name, what, why))
		}
	}
	for _, item := range g.List.Items {
		if item.Reserves() && g.Via == Authz {
			refuse(item, feed.WhyEnd(item), "the authorization API does not report a request's end; use the rate limit API")
		}
		for _, a := range item.Needs() {
			refuse(item, fmt.Sprintf("the attribute %q", a.Name), g.whyNot(a.Kind))
		}
	}
	return errors.Join(problems...)
}

// whyNot says why the target cannot send attributes of a kind. It is empty if it can.
func (g generator) whyNot(kind policy.Kind) string {
	switch {
	case kind == policy.Claim && g.Target == Envoy && g.JWKS == "":
		return "Envoy needs keys to verify a token; give --jwks"
	case g.Via == RateLimit:
		return ""
	case kind == policy.Route:
		return "the authorization API does not name the route; match on host and path, or use the rate limit API"
	case kind == policy.Model:
		return "a request's body is not read by the authorization API; use the rate limit API"
	case kind == policy.Claim && g.inCluster():
		return "a mesh runs authorization before it verifies tokens; use the rate limit API"
	case kind == policy.Metadata && g.inCluster():
		return "a mesh sends no dynamic metadata by the authorization API; use the rate limit API"
	case kind == policy.Peer && g.Proxy == Waypoint:
		return "a waypoint does not name the caller by the authorization API; use the rate limit API"
	default:
		return ""
	}
}
