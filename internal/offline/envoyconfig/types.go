package envoyconfig

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	quotav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rate_limit_quota/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/ratelimit/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/offline/envoyconfig/protoyaml"
)

// The types of Envoy's extensions that are looked for by name.
const (
	httpFilterType      = "envoy.extensions.filters.http.ratelimit.v3.RateLimit"
	perRouteType        = "envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute"
	quotaFilterType     = "envoy.extensions.filters.http.rate_limit_quota.v3.RateLimitQuotaFilterConfig"
	quotaOverrideType   = "envoy.extensions.filters.http.rate_limit_quota.v3.RateLimitQuotaOverride"
	networkFilterType   = "envoy.extensions.filters.network.ratelimit.v3.RateLimit"
	localFilterType     = "envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit"
	managerType         = "envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager"
	expressionType      = "envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor"
	protocolOptionsType = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"
	clusterType         = "envoy.config.cluster.v3.Cluster"
)

// The names that Envoy's documentation, and Istio, give to filters.
const (
	managerName    = "envoy.filters.network.http_connection_manager"
	filterPrefix   = "envoy.filters.http."
	rateLimitName  = filterPrefix + "ratelimit"
	routerName     = filterPrefix + "router"
	jwtName        = filterPrefix + "jwt_authn"
	toMetadataName = filterPrefix + "header_to_metadata"
)

// newDecoder links only the extensions that decide what is sent and whether it arrives. Each adds to the program's size.
func newDecoder(report func(yamlfile.Problem)) *protoyaml.Decoder {
	return protoyaml.NewDecoder(report, new(routev3.RateLimit),
		new(hcmv3.HttpConnectionManager), new(networkv3.RateLimit), new(httpv3.RateLimit), new(httpv3.RateLimitPerRoute),
		new(quotav3.RateLimitQuotaFilterConfig), new(quotav3.RateLimitQuotaBucketSettings),
		new(routev3.FilterConfig), new(upstreamv3.HttpProtocolOptions))
}
