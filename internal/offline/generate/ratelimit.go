package generate

import (
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rlsconfigv3 "github.com/envoyproxy/go-control-plane/envoy/config/ratelimit/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"envoy-rls/internal/feed"
	"envoy-rls/internal/policy"
)

// ownName is that of the domain's first filter, and of the metadata that its other filters write. Routes configure a
// filter by its name, so under the usual one, this filter and their own rate limits would switch each other off.
func (g generator) ownName() string { return name + "." + g.Domain }

func httpFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: pack(config)}}
}

// rateLimitFilters ask by the rate limit API. service is nil for the chart, which fills it in.
func (g generator) rateLimitFilters(service *corev3.GrpcService) []*hcmv3.HttpFilter {
	items := []*routev3.RateLimit{g.requestItem()}
	if g.Wants(feed.End) {
		items = append(items, g.endItem())
	}
	filters := []*hcmv3.HttpFilter{httpFilter(g.ownName(), g.rateLimit(service, items...))}
	if g.Wants(feed.Body) {
		withBody := g.requestItem(
			g.noted(feed.BodyKey, required),
			g.noted(feed.ModelKey, optional),
			g.noted(feed.MaxTokensKey, optional),
		)
		filters = append(filters,
			httpFilter(g.ownName()+".read-body", g.script()),
			httpFilter(g.ownName()+".with-body", g.rateLimit(service, withBody)))
	}
	if len(g.costHeaders()) > 0 {
		filters = append(filters, httpFilter(g.ownName()+".read-cost", g.costReader()))
	}
	return filters
}

func (g generator) rateLimit(service *corev3.GrpcService, items ...*routev3.RateLimit) *ratelimitv3.RateLimit {
	config := &ratelimitv3.RateLimit{
		Domain:                         g.Domain,
		Timeout:                        durationpb.New(g.timeout()),
		FailureModeDeny:                g.FailsClosed(),
		RateLimitedAsResourceExhausted: true, // gRPC clients would retry an UNAVAILABLE.
		RateLimits:                     items,
	}
	if service != nil {
		config.RateLimitService = &rlsconfigv3.RateLimitServiceConfig{GrpcService: service, TransportApiVersion: corev3.ApiVersion_V3}
	}
	return config
}

// requestItem puts the given actions early, since Envoy stops at the first that is required and has no value.
func (g generator) requestItem(first ...*action) *routev3.RateLimit {
	actions := append([]*action{fixed(feed.RequestKey, string(g.Setup))}, first...)
	actions = append(actions, header(":method", feed.Method), header(":authority", feed.Host), header(":path", feed.Path))
	actions = append(actions, g.addressActions()...)
	for _, a := range g.needed(policy.Route, policy.Peer, policy.Header, policy.Claim, policy.Metadata) {
		actions = append(actions, g.attributeAction(a))
	}
	return &routev3.RateLimit{Actions: actions}
}

// addressActions do not ask a sidecar or a waypoint for the remote address, which it takes from X-Forwarded-For.
func (g generator) addressActions() []*action {
	var peer *action
	switch g.Proxy {
	case Sidecar:
		peer = directAddress()
	case Waypoint:
		peer = expression(string(feed.Address), tunnelledAddress)
	default:
		return []*action{remoteAddress()}
	}
	if g.TrustedHops == 0 {
		return []*action{peer}
	}
	return []*action{peer, header("x-forwarded-for", feed.ForwardedKey), fixed(feed.HopsKey, strconv.Itoa(int(g.TrustedHops)))}
}

func (g generator) attributeAction(a *policy.Attribute) *action {
	part := feed.PartOf(a)
	switch {
	case a.Kind == policy.Header:
		return header(a.Field, part)
	case a.Kind == policy.Route:
		return expression(string(part), "xds.route_name")
	case a.Kind == policy.Peer && g.Proxy == Waypoint:
		return expression(string(part), tunnelledPeer)
	case a.Kind == policy.Peer:
		return expression(string(part), certifiedPeer)
	default:
		return expression(string(part), scalarAt(feed.MetadataPath(a, g.JWTPayload)))
	}
}

// endItem is sent only if the service gave a receipt.
func (g generator) endItem() *routev3.RateLimit {
	actions := []*action{
		fixed(feed.EndKey, "receipt"),
		metadata(feed.ReceiptKey, required, feed.AnswerNamespace, g.Domain),
		expression(feed.StatusKey, "response.code"),
	}
	if g.Wants(feed.Tokens) {
		actions = append(actions, expression(feed.SentKey, "request.size"), g.noted(feed.UsageKey, optional))
	}
	for _, name := range g.costHeaders() {
		actions = append(actions, g.noted(string(feed.ResponseHeader(name)), optional))
	}
	return &routev3.RateLimit{Actions: actions, ApplyOnStreamDone: true}
}

// noted sends what one of the domain's own filters has found.
func (g generator) noted(key string, p presence) *action { return metadata(key, p, g.ownName(), key) }

// costReader copies headers of the response to where an action can read them.
func (g generator) costReader() *tometadatav3.Config {
	config := new(tometadatav3.Config)
	for _, name := range g.costHeaders() {
		config.ResponseRules = append(config.ResponseRules, &tometadatav3.Config_Rule{
			Header:          name,
			OnHeaderPresent: &tometadatav3.Config_KeyValuePair{MetadataNamespace: g.ownName(), Key: string(feed.ResponseHeader(name))},
		})
	}
	return config
}
