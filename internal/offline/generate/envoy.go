package generate

import (
	"fmt"
	"slices"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/internal/feed"
	"envoy-rls/internal/policy"
)

const (
	upstreamName = "upstream"
	managerName  = "envoy.filters.network.http_connection_manager"
	routerName   = "envoy.filters.http.router"
)

// maxCalls is in place of the 1,024 that a circuit breaker allows by default, past which requests are not limited.
const maxCalls = 100_000

// bootstrap leaves out Envoy's type for one, which would bring TLS and much else into the program.
func (g generator) bootstrap() output {
	type admin struct {
		Address message `json:"address"`
	}
	var config struct {
		Admin  *admin `json:"admin,omitempty"`
		Static struct {
			Listeners []message `json:"listeners"`
			Clusters  []message `json:"clusters"`
		} `json:"static_resources"`
	}
	if g.Admin != (Address{}) {
		config.Admin = &admin{message{socket(g.Admin)}}
	}
	config.Static.Listeners = []message{{g.listener()}}
	config.Static.Clusters = []message{{g.serviceCluster()}, {g.upstreamCluster()}}
	notes := slices.Concat(
		when(g.needs(policy.Route), "Its one route is named "+upstreamName+". Add those that your limits name."),
		when(g.needs(policy.Peer), "For the attribute peer, give the listener TLS that requires a client certificate."),
		g.metadataNotes(),
	)
	return output{"Envoy " + oldestEnvoy + " or later", notes, []any{config}}
}

// excerpt is what to paste into a configuration that exists.
func (g generator) excerpt() output {
	config := struct {
		Filters  []message          `json:"http_filters"`
		Settings map[string]message `json:"typed_per_filter_config,omitempty"`
		Clusters []message          `json:"clusters"`
	}{messages(g.filters()), map[string]message{}, []message{{g.serviceCluster()}}}
	for filter, settings := range g.routeSettings() {
		config.Settings[filter] = message{settings}
	}
	notes := slices.Concat(
		[]string{"Put http_filters before your router, in this order, and after any filter that authenticates. Add the cluster to yours."},
		when(g.Via == Authz, "Put typed_per_filter_config into your route_config."),
		when(g.Via == RateLimit, "Set use_remote_address: true on the connection manager, with xff_num_trusted_hops for any HTTP proxies in front of it.",
			"Otherwise a client chooses its own address."),
		when(g.needs(policy.Claim), fmt.Sprintf("Set payload_in_metadata: %+q on the providers of your JWT filter.", g.JWTPayload)),
		g.metadataNotes(),
		g.bufferNotes(),
	)
	return output{"Envoy " + oldestEnvoy + " or later", notes, []any{config}}
}

func (g generator) metadataNotes() (notes []string) {
	for _, a := range g.needed(policy.Metadata) {
		notes = append(notes, fmt.Sprintf("An earlier filter must write the dynamic metadata %+q.", a.Metadata))
	}
	return notes
}

func (g generator) bufferNotes() []string {
	return when(g.Wants(feed.Body), fmt.Sprintf(
		"It holds request bodies of up to %d bytes. If the listener's per_connection_buffer_limit_bytes is less, give that as --max-body.", g.MaxBody))
}

func (g generator) filters() []*hcmv3.HttpFilter {
	service := grpcService(name, "")
	if g.Via == Authz {
		return []*hcmv3.HttpFilter{g.authzFilter(service)}
	}
	return g.rateLimitFilters(service)
}

func grpcService(cluster, authority string) *corev3.GrpcService {
	return &corev3.GrpcService{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{
		EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: cluster, Authority: authority},
	}}
}

func (g generator) listener() *listenerv3.Listener {
	filters := append(g.filters(), httpFilter(routerName, new(routerv3.Router)))
	if g.JWKS != "" {
		filters = slices.Insert(filters, 0, httpFilter(feed.JWTNamespace, g.jwt()))
	}
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix:        "http",
		RouteSpecifier:    &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: g.routes()},
		HttpFilters:       filters,
		UseRemoteAddress:  wrapperspb.Bool(true),
		XffNumTrustedHops: g.TrustedHops,
	}
	listener := &listenerv3.Listener{
		Name:    "http",
		Address: socket(g.Listen),
		FilterChains: []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{{
			Name:       managerName,
			ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: pack(manager)},
		}}}},
	}
	listener.Address.GetSocketAddress().Ipv4Compat = g.Listen.Host == "::"
	if g.MaxBody > DefaultMaxBody {
		listener.PerConnectionBufferLimitBytes = wrapperspb.UInt32(g.MaxBody)
	}
	return listener
}

func everyPath() *routev3.RouteMatch {
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: "/"}}
}

func (g generator) routes() *routev3.RouteConfiguration {
	forward := &routev3.RouteAction{
		ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: upstreamName},
		Timeout:          durationpb.New(0), // By default Envoy cuts off a stream after 15 s.
	}
	return &routev3.RouteConfiguration{
		VirtualHosts: []*routev3.VirtualHost{{
			Name:    "all",
			Domains: []string{"*"},
			Routes:  []*routev3.Route{{Name: upstreamName, Match: everyPath(), Action: &routev3.Route_Route{Route: forward}}},
		}},
		TypedPerFilterConfig: g.routeSettings(),
	}
}

// jwt refuses a token that is not valid, and lets a request without one go on without claims.
func (g generator) jwt() *jwtv3.JwtAuthentication {
	const provider = "tokens"
	return &jwtv3.JwtAuthentication{
		Providers: map[string]*jwtv3.JwtProvider{provider: {
			Issuer:              g.JWTIssuer,
			Audiences:           g.JWTAudiences,
			JwksSourceSpecifier: &jwtv3.JwtProvider_LocalJwks{LocalJwks: &corev3.DataSource{Specifier: &corev3.DataSource_Filename{Filename: g.JWKS}}},
			Forward:             true,
			PayloadInMetadata:   g.JWTPayload,
		}},
		Rules: []*jwtv3.RequirementRule{{
			Match: everyPath(),
			RequirementType: &jwtv3.RequirementRule_Requires{Requires: &jwtv3.JwtRequirement{
				RequiresType: &jwtv3.JwtRequirement_RequiresAny{RequiresAny: &jwtv3.JwtRequirementOrList{Requirements: []*jwtv3.JwtRequirement{
					{RequiresType: &jwtv3.JwtRequirement_ProviderName{ProviderName: provider}},
					{RequiresType: &jwtv3.JwtRequirement_AllowMissing{AllowMissing: new(emptypb.Empty)}},
				}}},
			}},
		}},
	}
}

func (g generator) serviceCluster() *clusterv3.Cluster {
	http2 := &upstreamv3.HttpProtocolOptions{UpstreamProtocolOptions: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_{
		ExplicitHttpConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig{
			ProtocolConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: new(corev3.Http2ProtocolOptions)},
		},
	}}
	c := cluster(name, g.Service, http2)
	// A replica that is stopping fails this first, and goes on answering while it drains.
	c.HealthChecks = []*corev3.HealthCheck{{
		HealthChecker:      &corev3.HealthCheck_GrpcHealthCheck_{GrpcHealthCheck: new(corev3.HealthCheck_GrpcHealthCheck)},
		Timeout:            durationpb.New(time.Second),
		Interval:           durationpb.New(time.Second),
		NoTrafficInterval:  durationpb.New(time.Second),
		HealthyThreshold:   wrapperspb.UInt32(1),
		UnhealthyThreshold: wrapperspb.UInt32(2),
	}}
	c.IgnoreHealthOnHostRemoval = true
	c.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
		MaxRequests: wrapperspb.UInt32(maxCalls), MaxPendingRequests: wrapperspb.UInt32(maxCalls),
	}}}
	return c
}

// upstreamCluster speaks HTTP/2 where the client does, as gRPC needs.
func (g generator) upstreamCluster() *clusterv3.Cluster {
	asTheClient := &upstreamv3.HttpProtocolOptions_UseDownstreamHttpConfig{
		HttpProtocolOptions: new(corev3.Http1ProtocolOptions), Http2ProtocolOptions: new(corev3.Http2ProtocolOptions),
	}
	return cluster(upstreamName, g.Upstream, &upstreamv3.HttpProtocolOptions{
		UpstreamProtocolOptions: &upstreamv3.HttpProtocolOptions_UseDownstreamProtocolConfig{UseDownstreamProtocolConfig: asTheClient},
	})
}

func cluster(name string, at Address, protocol *upstreamv3.HttpProtocolOptions) *clusterv3.Cluster {
	member := &endpointv3.LbEndpoint{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: socket(at)}}}
	c := &clusterv3.Cluster{
		Name:                          name,
		ClusterDiscoveryType:          &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC},
		TypedExtensionProtocolOptions: map[string]*anypb.Any{string(proto.MessageName(protocol)): pack(protocol)},
		LoadAssignment: &endpointv3.ClusterLoadAssignment{
			ClusterName: name,
			Endpoints:   []*endpointv3.LocalityLbEndpoints{{LbEndpoints: []*endpointv3.LbEndpoint{member}}},
		},
	}
	if !at.isIP() {
		c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STRICT_DNS}
		c.DnsLookupFamily = clusterv3.Cluster_V4_PREFERRED
	}
	return c
}

func socket(at Address) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: at.Host, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(at.Port)},
	}}}
}
