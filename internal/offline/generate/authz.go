package generate

import (
	"slices"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"envoy-rls/internal/feed"
	"envoy-rls/internal/policy"
)

// statusOnError is what the rate limit filter answers when it fails closed. The authorization filter's own would be 403.
const statusOnError = typev3.StatusCode_InternalServerError

func (g generator) authzFilter(service *corev3.GrpcService) *hcmv3.HttpFilter {
	service.Timeout = durationpb.New(g.timeout())
	config := &authzv3.ExtAuthz{
		Services:            &authzv3.ExtAuthz_GrpcService{GrpcService: service},
		TransportApiVersion: corev3.ApiVersion_V3,
		FailureModeAllow:    !g.FailsClosed(),
		EncodeRawHeaders:    true, // Or Envoy joins repeated headers, and replaces bytes that are not UTF-8.
	}
	if g.FailsClosed() {
		config.StatusOnError = &typev3.HttpStatus{Code: statusOnError}
	}
	for _, a := range g.needed(policy.Claim, policy.Metadata) {
		if namespace := feed.MetadataPath(a, g.JWTPayload)[0]; !slices.Contains(config.MetadataContextNamespaces, namespace) {
			config.MetadataContextNamespaces = append(config.MetadataContextNamespaces, namespace)
		}
	}
	return httpFilter(g.ownName(), config)
}

// contextExtensions tell the service what a Check does not.
func (g generator) contextExtensions() map[string]string {
	extensions := map[string]string{feed.DomainExtension: g.Domain, feed.HopsKey: strconv.Itoa(int(g.TrustedHops))}
	var parts []feed.Part
	for _, a := range g.needed(policy.Claim, policy.Metadata) {
		parts = append(parts, feed.PartOf(a))
	}
	if len(parts) > 0 {
		extensions[feed.SetupExtension] = string(feed.SetupOf(parts))
	}
	if g.needs(policy.Claim) {
		extensions[feed.PayloadExtension] = g.JWTPayload
	}
	return extensions
}

// routeSettings are a route configuration's typed_per_filter_config, which is the only place for context extensions.
func (g generator) routeSettings() map[string]*anypb.Any {
	if g.Via != Authz {
		return nil
	}
	settings := &authzv3.CheckSettings{ContextExtensions: g.contextExtensions()}
	return map[string]*anypb.Any{g.ownName(): pack(&authzv3.ExtAuthzPerRoute{Override: &authzv3.ExtAuthzPerRoute_CheckSettings{CheckSettings: settings}})}
}
