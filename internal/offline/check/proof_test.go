package check

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/testenv"
)

// A set-up is a listener, a cluster and rules, which let two of a user's requests pass. The words in capitals are places
// for more, and ID is the set-up's own name.
const (
	soundSetUp = `
    - name: ID
      address: {socket_address: {address: 127.0.0.1, port_value: 10000}}
      filter_chains:
        - filters:
            - name: manager
              typed_config: {"@type": ~network.http_connection_manager.v3.HttpConnectionManager, stat_prefix: ID, MANAGER
                http_filters: [BEFORE ` + limiter + ` AFTER ` + router + ` LAST],
                route_config: {virtual_hosts: [{name: all, domains: ["*"], HOST routes: [EARLIER
                  {match: {prefix: /login}, ROUTE ` + forward + `}]}]}}
=====
    - {name: ID, type: STRICT_DNS, ` + http2 + ` ` + endpoints + `}
=====
domain: ID
descriptors: [{key: user, rate_limit: {algorithm: token_bucket, requests_per_unit: 2, unit: day}}]
`
	limiter   = `{name: limiter, typed_config: {"@type": ~http.ratelimit.v3.RateLimit, domain: ID, timeout: 30s, FILTER ` + service + `}},`
	service   = `rate_limit_service: {SERVICE grpc_service: {GRPC envoy_grpc: {cluster_name: ID}}}`
	router    = `{name: router, typed_config: {"@type": ~http.router.v3.Router}},`
	forward   = `route: {cluster: upstream, ` + onRoute + `}`
	onRoute   = `rate_limits: [` + item + `]`
	item      = `{ITEM actions: [{` + byUser + `}]}`
	byUser    = `request_headers: {header_name: x-user, descriptor_key: user}`
	http2     = `typed_extension_protocol_options: {envoy.extensions.upstreams.http.v3.HttpProtocolOptions: {"@type": ` + options + `, explicit_http_config: {http2_protocol_options: {}}}},`
	options   = `type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions`
	endpoints = `load_assignment: {cluster_name: c, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: envoy-rls, port_value: 8081}}}}]}]}`

	inPerRoute = `typed_per_filter_config: {limiter: {"@type": ~http.ratelimit.v3.RateLimitPerRoute, PER rate_limits: [` + item + `]}},`
	jwtFilter  = `{name: jwt, typed_config: {"@type": ~http.jwt_authn.v3.JwtAuthentication, rules: [{match: {prefix: /}, requires: {provider_name: p}}],
                  providers: {p: {PROVIDER local_jwks: {inline_string: '` + keys + `'}}}}},`
	keys   = `{"keys": [{"kty": "oct", "alg": "HS256", "k": "c2VjcmV0"}]}`
	script = `{name: lua, typed_config: {"@type": ~http.lua.v3.Lua,
                  default_source_code: {inline_string: 'function envoy_on_request(r) r:headers():add("x-plan", "free") end'}}},`
	aggregate = `    - {name: ID-any, lb_policy: CLUSTER_PROVIDED, cluster_type: {name: envoy.clusters.aggregate,
        typed_config: {"@type": type.googleapis.com/envoy.extensions.clusters.aggregate.v3.ClusterConfig, clusters: [ID]}}}
`
	trustedRange = `original_ip_detection_extensions: [{name: xff, typed_config: {"@type": type.googleapis.com/envoy.extensions.http.original_ip_detection.xff.v3.XffConfig,
                  xff_trusted_cidrs: {cidrs: [{address_prefix: 192.0.2.0, prefix_len: 24}]}}}],`
	toMetadata = `{name: meta, typed_config: {"@type": ~http.header_to_metadata.v3.Config,
                  request_rules: [{header: x-user, on_header_present: {metadata_namespace: shop, key: user}}]}},`
)

var places = regexp.MustCompile(`\b(MANAGER|BEFORE|AFTER|LAST|HOST|EARLIER|ROUTE|FILTER|SERVICE|GRPC|ITEM|PER|PROVIDER|MORE)\b`)

// edits are texts and their replacements, in turn.
type edits []string

func (e edits) and(more ...string) edits { return slices.Concat(e, more) }

func header(name string) edits { return edits{"header_name: x-user", "header_name: " + name} }

func metadata(fields, namespace, path string) edits {
	return edits{byUser, "metadata: {descriptor_key: user, " + fields + " metadata_key: {key: " + namespace + ", path: [" + path + "]}}"}
}

func matching(matcher string) edits {
	return edits{byUser, "header_value_match: {descriptor_key: user, descriptor_value: v, headers: [{" + matcher + "}]}"}
}

func mutation(change string) string {
	return `{name: mutate, typed_config: {"@type": ~http.header_mutation.v3.HeaderMutation, mutations: {request_mutations: [{` + change + `}]}}},`
}

func earlier(match string) edits {
	return edits{"EARLIER", "{match: {" + match + "}, route: {cluster: upstream}},"}
}

func expression(text string) edits {
	return edits{byUser, `extension: {name: cel, typed_config: {"@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor,
                    descriptor_key: user, text: "` + text + `"}}`}
}

var (
	perRoute    = edits{onRoute, "", "ROUTE", inPerRoute}
	viaSidecar  = edits{"address: envoy-rls", "address: sidecar"}
	withJWT     = edits{"BEFORE", jwtFilter}
	bySubject   = metadata("", "envoy.filters.http.jwt_authn", "{key: claims}, {key: sub}")
	withPayload = edits{"PROVIDER", "payload_in_metadata: claims,"}
	byAddress   = edits{byUser, "remote_address: {}", "key: user", "key: remote_address"}
	byFormat    = edits{byUser, `generic_key: {descriptor_key: user, descriptor_value: "%REQ(x-user)%"}`}
	fromRoute   = metadata("source: ROUTE_ENTRY,", "shop", "{key: user}").and("ROUTE", `metadata: {filter_metadata: {shop: {user: "7"}}},`)
	trusting    = edits{"MANAGER", "use_remote_address: true,"}
)

// A route with a generous limit of its own, beside one that has none.
var (
	besidePlainRoute = earlier("prefix: /other")
	byPage           = edits{byUser, "generic_key: {descriptor_key: page, descriptor_value: login}",
		"descriptors: [", "descriptors: [{key: page, rate_limit: {requests_per_unit: 99, unit: day}}, "}
	ownOnRoute      = perRoute.and(byPage...).and(besidePlainRoute...).and("PER rate_limits: [", "rate_limits: [MORE ")
	repeatedOnRoute = edits{"MORE", item + ","}
)

// A proof is a finding, a set-up that has it, and the same set-up changed as the finding advises.
type proof struct {
	finding string
	both    edits // made to the sound set-up first
	faulty  edits
	mended  edits

	late bool // the mended set-up charges after the response, so more than two requests may pass
}

// Envoy does not start with these.
var refusals = []proof{
	{finding: `request_headers has no field "descriptor_value"`, faulty: edits{"descriptor_key: user", "descriptor_key: user, descriptor_value: v"}},
	{finding: `has no field "rate_limits", so Envoy refuses the file; does it belong under route?`, faulty: edits{onRoute, "", "ROUTE", onRoute + ","}},
	{finding: "Envoy refuses request_headers without descriptor_key", faulty: edits{", descriptor_key: user", ""}},
	{finding: "Envoy refuses this request_type", faulty: edits{"FILTER", "request_type: all,"}, mended: edits{"FILTER", "request_type: both,"}},
	{finding: "one with no fields is written with {}", faulty: edits{byUser, "remote_address: null"}},
	{finding: "cannot have both request_headers and source_cluster", faulty: edits{byUser, byUser + ", source_cluster: {}"}},
	{finding: "put 7 in quotes", both: edits{byUser, "generic_key: {descriptor_key: user, descriptor_value: 7}"}, mended: edits{"value: 7", `value: "7"`}},
	{finding: "timeout must be a duration in seconds", faulty: edits{"30s", "30000ms"}},
	{finding: `does not know YAML's "<<"`, faulty: edits{"timeout: 30s", "<<: {timeout: 30s}"}},
	{finding: "is of the v2 API", faulty: edits{"~http.ratelimit.v3.RateLimit,", "type.googleapis.com/envoy.config.filter.http.rate_limit.v2.RateLimit,"}},
	{finding: "Envoy has removed the v2 API", faulty: edits{"SERVICE", "transport_api_version: V2,"}, mended: edits{"SERVICE", "transport_api_version: V3,"}},
	{finding: "did you mean envoy.extensions.filters.http.ratelimit.v3.RateLimit?", faulty: edits{"ratelimit.v3.RateLimit,", "rate_limit.v3.RateLimit,"}},
	{finding: "without a typed_config", faulty: edits{"BEFORE", "{name: envoy.filters.http.ratelimit},"}},
	{finding: "RateLimitPerRoute in http_filters", faulty: edits{"BEFORE", `{name: f, typed_config: {"@type": ~http.ratelimit.v3.RateLimitPerRoute}},`}},
	{finding: "the filter's own type in typed_per_filter_config", both: perRoute, faulty: edits{"RateLimitPerRoute,", "RateLimit, domain: d, " + service + ","}},
	{finding: "comes after the router", faulty: edits{limiter, "", "LAST", limiter}},
	{finding: "refuses stage and disable_key", both: perRoute, faulty: edits{"ITEM", "stage: 0,"}},
	{finding: "either a number or a format", both: perRoute, faulty: edits{"ITEM", "hits_addend: {},"}},
	{finding: "with more than one command", both: perRoute, faulty: edits{"ITEM", `hits_addend: {format: "%REQ(x-in)%+%REQ(x-out)%"},`}},
	{finding: "dynamic_metadata, which is deprecated", both: metadata("", "shop", "{key: user}").and("BEFORE", toMetadata), faulty: edits{"{metadata: {", "{dynamic_metadata: {"}},
	{finding: "do not end with the router", faulty: edits{router, ""}},
	{finding: `there is no cluster "upstreams", so Envoy refuses`, faulty: edits{"cluster: upstream", "cluster: upstreams"}},
	{finding: "Envoy refuses this regex", both: matching(`name: ":path", string_match: {safe_regex: {regex: "/log.*"}}`), faulty: edits{"/log.*", "*/log"}},
	{finding: "does not use HTTP/2", faulty: edits{"explicit_http_config", "auto_config"}},
	{finding: "Envoy refuses original_ip_detection_extensions beside", both: byAddress.and(trusting...), faulty: edits{"use_remote_address", trustedRange + " use_remote_address"}},
	{finding: `Envoy refuses the key "http"`, faulty: edits{"{envoy.extensions.upstreams.http.v3.HttpProtocolOptions:", "{http:"}},
	{finding: "more than one endpoint in a LOGICAL_DNS cluster", faulty: edits{"STRICT_DNS", "LOGICAL_DNS"},
		both: edits{"lb_endpoints: [", "lb_endpoints: [{endpoint: {address: {socket_address: {address: envoy-rls, port_value: 8081}}}}, "}},
	{finding: "in a STATIC cluster", faulty: edits{"type: STRICT_DNS,", ""}},
}

// Envoy starts with these, and lets too many requests pass, or too few.
var misbehaviours = []proof{
	{finding: "hits_addend is ignored", faulty: edits{"ITEM", "hits_addend: {number: 2},", "unit: 2", "unit: 4"},
		mended: perRoute.and("ITEM", "hits_addend: {number: 2},", "unit: 2", "unit: 4")},
	{finding: "has no value before the response", late: true,
		both:   perRoute.and(item, item+", "+item, "ITEM", "hits_addend: {number: 0},", "ITEM", `hits_addend: {format: "%RESP(x-cost)%"}, DONE`),
		faulty: edits{"DONE", ""}, mended: edits{"DONE", "apply_on_stream_done: true,"}},
	{finding: "%BYTES_SENT% has no value before the response", both: perRoute, faulty: edits{"ITEM", `hits_addend: {format: "%BYTES_SENT%"},`}},
	{finding: "is sent only after the response", late: true, both: perRoute.and("ITEM", "apply_on_stream_done: true,"),
		mended: edits{"rate_limits: [", "rate_limits: [" + strings.Replace(item, "ITEM", "hits_addend: {number: 0},", 1) + ","}},
	{finding: "Envoy sends %REQ(x-user)% as it is written", both: edits{"[{key: user,", "[{key: user, value: u,"}, faulty: byFormat},
	{finding: "the timeout in grpc_service is ignored", both: viaSidecar, faulty: edits{"timeout: 30s,", "", "GRPC", "timeout: 30s,"}},
	{finding: "filter_enabled is 0%", both: edits{"FILTER", "filter_enabled: {default_value: {numerator: 100}},"}, faulty: edits{"numerator: 100", ""}},
	{finding: "filter_enforced is 0%", both: edits{"FILTER", "filter_enforced: {default_value: {numerator: 100}},"}, faulty: edits{"numerator: 100", ""}},
	{finding: "takes only internal requests", both: trusting, faulty: edits{"FILTER", "request_type: internal,"}},
	{finding: "Envoy ignores override_option", both: edits{onRoute, "rate_limits: [{actions: [{" + strings.Replace(byUser, "x-user", "x-none", 1) + "}]}]", "HOST", onRoute + ",",
		"ROUTE", `typed_per_filter_config: {limiter: {"@type": ~http.ratelimit.v3.RateLimitPerRoute, vh_rate_limits: INCLUDE}},`},
		faulty: edits{"vh_rate_limits: INCLUDE", "override_option: INCLUDE_POLICY"}},
	{finding: "vh_rate_limits is ignored", both: perRoute.and("x-user", "x-none"),
		faulty: edits{"HOST", onRoute + ",", "PER ", "vh_rate_limits: INCLUDE,"}, mended: edits{"PER rate_limits: [", "rate_limits: [" + item + ","}},
	{finding: "take its place; repeat it there", both: header("x-none"), faulty: edits{"HOST", onRoute + ","}, mended: edits{"rate_limits: [", "rate_limits: [" + item + ","}},
	{finding: "set vh_rate_limits: INCLUDE in the route's RateLimitPerRoute", both: byPage.and(besidePlainRoute...).and("HOST", onRoute+","),
		mended: edits{"ROUTE", `typed_per_filter_config: {limiter: {"@type": ~http.ratelimit.v3.RateLimitPerRoute, vh_rate_limits: INCLUDE}},`}},
	{finding: "this route does not send the virtual host's rate_limits", both: ownOnRoute.and("HOST", onRoute+","), mended: repeatedOnRoute},
	{finding: "this route does not send the virtual host's rate_limits", both: ownOnRoute.and("HOST", inPerRoute), mended: repeatedOnRoute},
	{finding: "this route does not send the filter's rate_limits", both: ownOnRoute.and("FILTER", onRoute+","), mended: repeatedOnRoute},
	{finding: "must be the filter's name, limiter", both: perRoute, faulty: edits{"{limiter: {", "{envoy.filters.http.ratelimit: {"}},
	{finding: "its stage is 1, and no filter has that", both: edits{"ITEM", "stage: 1,"}, mended: edits{"FILTER", "stage: 1,"}},
	{finding: "takes all of this one's requests", faulty: earlier("prefix: /")},
	{finding: "takes all of this one's requests", both: edits{"prefix: /login", `safe_regex: {regex: "/log.*"}`}, faulty: earlier("prefix: /, case_sensitive: false")},
	{finding: "takes all of this one's requests", faulty: earlier(`safe_regex: {regex: ".*"}`)},
	{finding: "takes all of this one's requests", both: edits{"prefix: /login", "path: /login"}, faulty: earlier("path: /login"), mended: earlier("path: /log")},
	{finding: "takes all of this one's requests", both: edits{"prefix: /login", "path: /login"},
		faulty: earlier("path_separated_prefix: /login"), mended: earlier("path_separated_prefix: /log")},
	{finding: "the filter is disabled at", both: edits{"{name: limiter,", "{name: limiter, disabled: true,"}, mended: perRoute},
	{finding: "only the most specific RateLimitPerRoute", both: perRoute,
		faulty: edits{onRoute, "domain: ID", "HOST", inPerRoute}},
	{finding: "vh_rate_limits is IGNORE", both: edits{onRoute, "", "HOST", onRoute + ","}, faulty: edits{"ROUTE", strings.Replace(inPerRoute, onRoute, "vh_rate_limits: IGNORE", 1)}},
	{finding: "even those of another stage", faulty: edits{"ITEM", "stage: 1,", "HOST", onRoute + ","}},
	{finding: "a direct_response or a redirect is not limited", both: perRoute, faulty: edits{"route: {cluster: upstream, }", "direct_response: {status: 200}"}},

	{finding: `there is no cluster "IDs", so no call reaches the service; did you mean "ID"?`, faulty: edits{"cluster_name: ID", "cluster_name: IDs"}},
	{finding: "does not use HTTP/2", faulty: edits{http2, ""}},
	{finding: "does not use HTTP/2", faulty: edits{"explicit_http_config", "use_downstream_protocol_config"}, mended: edits{http2, "http2_protocol_options: {},"}},
	{finding: "does not use HTTP/2", faulty: edits{http2, ""}, mended: edits{"cluster_name: ID", "cluster_name: ID-any", "    - {name: ID, type", aggregate + "    - {name: ID, type"}},
	{finding: "max_requests: 0 allows no call", both: edits{"STRICT_DNS,", "STRICT_DNS, circuit_breakers: {thresholds: [{max_requests: 100}]},"}, faulty: edits{"requests: 100", "requests: 0"}},
	{finding: "has no endpoints", faulty: edits{endpoints, ""}},
	{finding: "set envoy_grpc.authority to rls", both: viaSidecar.and("cluster_name: ID", "cluster_name: ID|8081||rls", "{name: ID,", "{name: ID|8081||rls,"),
		mended: edits{"envoy_grpc: {", "envoy_grpc: {authority: rls, "}},

	{finding: `did you mean ":method"?`, faulty: header("method"), mended: header(`":method"`)},
	{finding: `write ":authority"`, faulty: header(`":host"`), mended: header("host")},
	{finding: "without the colon", faulty: header(`":x-user"`)},
	{finding: "is not the name of a header", faulty: header(`"%REQ(x-user)%"`)},
	{finding: "use the action remote_address", faulty: header("remote_address"), mended: byAddress.and(trusting...)},
	{finding: "comes from request_headers_to_add", faulty: header("x-plan").and("HOST", "request_headers_to_add: [{header: {key: x-plan, value: free}}],"),
		mended: header("x-plan").and("BEFORE", script)},
	{finding: "is set by lua, which comes after", both: header("x-plan"), faulty: edits{"AFTER", script}, mended: edits{"BEFORE", script}},
	{finding: "is set by jwt, which comes after", both: header("x-sub"),
		faulty: edits{"AFTER", jwtFilter, "PROVIDER", "claim_to_headers: [{header_name: x-sub, claim_name: sub}],"},
		mended: withJWT.and("PROVIDER", "claim_to_headers: [{header_name: x-sub, claim_name: sub}],")},
	{finding: "removes the authorization header", both: header("authorization").and(withJWT...), mended: edits{"PROVIDER", "forward: true,"}},
	{finding: "mutate removes it", faulty: edits{"BEFORE", mutation("remove: x-user")}, mended: edits{"AFTER", mutation("remove: x-user")}},
	{finding: "meta removes it", both: edits{"BEFORE", toMetadata}, faulty: edits{"header: x-user,", "header: x-user, remove: true,"}},
	{finding: "it is in internal_only_headers", faulty: edits{"route_config: {", "route_config: {internal_only_headers: [x-user], "}},
	{finding: "Envoy removes it from external requests", both: header("x-envoy-original-path"), faulty: trusting},
	{finding: "headers_with_underscores_action drops it", mended: edits{"DROP_HEADER", "ALLOW"},
		both: header("api_key").and("MANAGER", "common_http_protocol_options: {headers_with_underscores_action: DROP_HEADER},")},
	{finding: "set forward_client_cert_details", both: header("x-forwarded-client-cert"), mended: edits{"MANAGER", "forward_client_cert_details: ALWAYS_FORWARD_ONLY,"}},
	{finding: "is written by jwt, which comes after", both: bySubject, faulty: edits{"AFTER", jwtFilter}.and(withPayload...), mended: withJWT.and(withPayload...)},
	{finding: "set payload_in_metadata", both: bySubject.and(withJWT...), mended: withPayload},
	{finding: "payload_in_metadata (claims) and then a claim", both: bySubject.and(withJWT...).and(withPayload...), faulty: edits{"{key: claims}, ", ""}},
	{finding: `no filter before the rate limit filter writes the metadata "shops"`, both: metadata("", "shop", "{key: user}").and("BEFORE", toMetadata), faulty: edits{"key: shop", "key: shops"}},
	{finding: "header_to_metadata writes user under shop", both: metadata("", "shop", "{key: user}").and("BEFORE", toMetadata), faulty: edits{"[{key: user}]", "[{key: x-user}]"}},
	{finding: "header_to_metadata writes user under shop", both: metadata("", "envoy.filters.http.header_to_metadata", "{key: user}").and("BEFORE", toMetadata),
		mended: edits{"metadata_namespace: shop, ", ""}},
	{finding: "as a NUMBER", both: metadata("", "shop", "{key: user}").and("BEFORE", toMetadata, "shop, key: user", `shop, value: "7", key: user`),
		faulty: edits{`value: "7"`, `value: "7", type: NUMBER`}},
	{finding: `has the key "user" in that metadata`, both: fromRoute, faulty: edits{`{user: "7"}`, `{users: "7"}`}},
	{finding: "takes only a string", both: fromRoute, faulty: edits{`"7"`, "7"}},
	{finding: "add source: ROUTE_ENTRY", both: metadata("", "shop", "{key: user}").and("ROUTE", "metadata: {filter_metadata: {shop: {user: u}}},"),
		mended: edits{"metadata_key", "source: ROUTE_ENTRY, metadata_key"}},
	{finding: "no route that sends this has metadata", both: edits{"ROUTE", "metadata: {filter_metadata: {shop: {user: u}}},"}.and(metadata("source: ROUTE_ENTRY,", "shop", "{key: user}")...),
		faulty: edits{"{shop: {", "{bank: {"}},
	{finding: `write "GET"`, both: matching(`name: ":method", string_match: {exact: GET}`), faulty: edits{"GET", "get"}},
	{finding: "since a path starts with /", both: matching(`name: ":path", string_match: {prefix: /log}`), faulty: edits{"prefix: /log}", "prefix: log}"}},
	{finding: "in which * is not special", both: matching(`name: ":path", string_match: {prefix: /log}`), faulty: edits{"prefix: /log}", "prefix: /log*}"}},
	{finding: `/login?a=1 does not match "/login"`, faulty: matching(`name: ":path", string_match: {exact: /login}`), mended: matching(`name: ":path", string_match: {prefix: /login}`)},
	{finding: `/login?a=1 does not match "/login"`, both: matching(`name: ":path", string_match: {safe_regex: {regex: '^/login$'}}`), mended: edits{"login$", `login(\?.*)?`}},
	{finding: `no request has both "GET" and "POST"`, faulty: matching(`name: ":method", exact_match: GET}, {name: ":method", exact_match: POST`),
		mended: matching(`name: ":method", safe_regex_match: {regex: GET|POST}`)},
	{finding: `no request has both "GET" and "POST"`, both: matching(`name: ":method", exact_match: GET`),
		faulty: edits{"GET}]}", `GET}]}}, {header_value_match: {descriptor_value: w, headers: [{name: ":method", exact_match: POST}]}`}},
	{finding: "for several, use safe_regex", both: matching(`name: ":method", exact_match: GET|POST`), mended: edits{"exact_match: GET|POST", "safe_regex_match: {regex: GET|POST}"}},
	{finding: "write methods in capitals", both: matching(`name: ":method", safe_regex_match: {regex: GET|POST}`), faulty: edits{"GET|POST", "get|post"}},
	{finding: "since a path starts with /", both: matching(`name: ":path", safe_regex_match: {regex: "^/log.*"}`), faulty: edits{"^/log", "^log"}},
	{finding: "a request with ?a=1 does not match", both: matching(`name: ":path", safe_regex_match: {regex: '^/(login|signup)$'}`), mended: edits{")$", `)(\?.*)?`}},
	{finding: "and not as a pattern", faulty: matching(`name: ":path", prefix_match: "/[a-z]+"`), mended: matching(`name: ":path", safe_regex_match: {regex: "/[a-z]+.*"}`)},
	{finding: "give the host alone", both: matching(`name: ":authority", exact_match: shop.test`), faulty: edits{"shop.test", `"https://shop.test"`}},
	{finding: "use suffix or safe_regex", faulty: matching(`name: host, exact_match: "*.test"`), mended: matching(`name: host, suffix_match: .test`)},
	{finding: "since Envoy sends ranges of /32", mended: edits{"address: {}", "address: {v4_prefix_mask_len: 8}"},
		both: trusting.and(byUser, "masked_remote_address: {}", "[{key: user,", "[{key: masked_remote_address, value: 127.0.0.0/8,")},
	{finding: "/login?a=1 escapes this rule", both: header(`":path"`), faulty: edits{"[{key: user,", "[{key: user, value: /login,"},
		mended: edits{"[{key: user,", `[{key: user, values: ["/login", "/login?*"], share_threshold: true,`}},
	{finding: `write "GET"`, both: header(`":method"`).and("[{key: user,", "[{key: user, value: GET,"), faulty: edits{"GET", "get"}},
	{finding: "since :path starts with /", both: header(`":path"`).and("[{key: user,", "[{key: user, value: /log*, share_threshold: true,"), faulty: edits{"/log*", "log*"}},

	{finding: "each request is counted twice; keep one filter", faulty: edits{"AFTER", limiter}},
	{finding: "each request is counted twice; keep one of them", faulty: edits{item, item + ", " + strings.Replace(item, "x-user", "X-User", 1)}},
	{finding: "each request is counted twice; keep one of them", faulty: edits{"HOST", onRoute + ",",
		"ROUTE", `typed_per_filter_config: {limiter: {"@type": ~http.ratelimit.v3.RateLimitPerRoute, vh_rate_limits: INCLUDE}},`}},
	{finding: "each request is counted twice; keep one of them", both: header("host"), faulty: edits{"rate_limits: [", "rate_limits: [" + strings.Replace(item, "x-user", `":authority"`, 1) + ","}},
	{finding: "each request is counted twice; keep one of them", both: perRoute, faulty: edits{item, item + ", " + item, "ITEM", "hits_addend: {number: 1},"}},
	{finding: "a request that lacks them is counted twice", mended: edits{", skip_if_absent: true", ""},
		both: edits{item, item + ", {actions: [{" + byUser + "}, {request_headers: {header_name: x-plan, descriptor_key: plan, skip_if_absent: true}}]}",
			"day}}]", "day}, descriptors: [{key: plan, rate_limit: {requests_per_unit: 9, unit: day}}]}]"}},

	{finding: "takes the address from x-forwarded-for", both: byAddress, mended: trusting},
	{finding: "can put anything into x-forwarded-for", both: trusting, faulty: header("x-forwarded-for"), mended: byAddress},
	{finding: "can put anything into x-forwarded-for", both: trusting, faulty: expression("request.headers['x-forwarded-for']"), mended: byAddress},
	{finding: "includes the client's port", both: trusting, faulty: expression("source.address"), mended: byAddress},
	{finding: "adds the address after any x-real-ip", mended: edits{"append: {", "append: {append_action: OVERWRITE_IF_EXISTS_OR_ADD, "},
		both: header("x-real-ip").and(trusting...).and("BEFORE", mutation(`append: {header: {key: x-real-ip, value: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"}}`))},
	{finding: "this range has every address", both: byAddress.and("MANAGER", trustedRange), faulty: edits{"192.0.2.0, prefix_len: 24", "0.0.0.0, prefix_len: 0"}},
	{finding: "neither sets nor removes x-real-ip", both: trusting, faulty: header("x-real-ip"), mended: byAddress},
	{finding: "neither sets nor removes", both: header("x-envoy-external-address"), mended: trusting},
}

// setUp is the text of one.
type setUp struct{ id, listener, cluster, rules string }

func newSetUp(t *testing.T, id string, all edits) setUp {
	t.Helper()
	parts := edited(t, soundSetUp, id, all)
	return setUp{id, parts[0], parts[1], parts[2]}
}

func edited(t *testing.T, text, id string, all edits) (parts []string) {
	t.Helper()
	for pair := range slices.Chunk(all, 2) {
		require.Contains(t, text, pair[0])
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	text = strings.NewReplacer("~", "type.googleapis.com/envoy.extensions.filters.", "SIDECAR", "SIDECAR", "PROVIDED", "PROVIDED", "ID", id).Replace(places.ReplaceAllString(text, ""))
	return strings.Split(text, "=====")
}

func bootstrap(setUps ...setUp) string {
	listeners, clusters := "", ""
	for _, s := range setUps {
		listeners, clusters = listeners+s.listener, clusters+s.cluster
	}
	return "static_resources:\n  listeners:" + listeners + "  clusters:" + clusters +
		"    - {name: upstream, type: STRICT_DNS, " + strings.Replace(endpoints, "envoy-rls", "upstream", 1) + "}\n"
}

func findings(t *testing.T, rules, envoy string) string {
	t.Helper()
	problems, _ := Envoy(configtest.Rules(t, "rules", rules), config.File{Name: "envoy", Data: []byte(envoy)})
	return problems.String()
}

// sidecar stands in front of the service, and is slower than a filter's default timeout.
func sidecar(t *testing.T) setUp {
	t.Helper()
	return newSetUp(t, "sidecar", edits{"/login", "/", forward, "route: {cluster: ID}",
		limiter, `{name: fault, typed_config: {"@type": ~http.fault.v3.HTTPFault, delay: {fixed_delay: 0.05s, percentage: {numerator: 100}}}},`})
}

// ask sends a user's nth request, which claims to come from an address of its own, and reports whether it passed.
func ask(t *testing.T, url string, n int) bool {
	t.Helper()
	encode := base64.RawURLEncoding.EncodeToString
	token := encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(`{"iss":"issuer","sub":"u"}`))
	signature := hmac.New(sha256.New, []byte("secret"))
	signature.Write([]byte(token))
	claimed := fmt.Sprint("203.0.113.", n)
	status := testenv.Get(t, fmt.Sprint(url, "/login?a=", n), "host", "shop.test", "x-user", "u", "x-forwarded-for", claimed, "x-envoy-external-address", claimed, "x-real-ip", claimed,
		"api_key", "k", "x-envoy-original-path", "/", "x-forwarded-client-cert", "Hash=0", "authorization", "Bearer "+token+"."+encode(signature.Sum(nil))).Status
	require.Contains(t, []int{http.StatusOK, http.StatusTooManyRequests}, status)
	return status == http.StatusOK
}

func passed(t *testing.T, url string) (count int) {
	t.Helper()
	for n := range 4 {
		if ask(t, url, n) {
			count++
		}
	}
	return count
}

// serve starts the service with the rules of all, and returns its address.
func serve(t *testing.T, setUps []setUp) string {
	t.Helper()
	var rules []string
	for _, s := range setUps {
		rules = append(rules, s.rules)
	}
	return testenv.StartService(t, "--config", testenv.TempFile(t, "rules.yaml", strings.Join(rules, "---"))).GRPCAddr
}

// A real Envoy would look these names up.
func TestAddressesThatAreNone(t *testing.T) {
	for finding, e := range map[string]edits{
		`"http://envoy-rls" is no host name`:           {"address: envoy-rls", `address: "http://envoy-rls"`},
		`takes "upstream" for a host, not a cluster`:   {"envoy_grpc: {cluster_name: ID}", "google_grpc: {stat_prefix: s, target_uri: upstream}"},
		"google_grpc takes a host and a port, such as": {"envoy_grpc: {cluster_name: ID}", "google_grpc: {stat_prefix: s, target_uri: 'http://envoy-rls'}"},
	} {
		s := newSetUp(t, "s", e)
		assert.Contains(t, findings(t, s.rules, bootstrap(s)), finding)
	}
}

func TestUnusualSetUpsAreNotFaulted(t *testing.T) {
	for name, e := range map[string]edits{
		"a route that says that it leaves the host's limits out": ownOnRoute.and("rate_limits: [MORE", "vh_rate_limits: IGNORE, rate_limits: [", "HOST", onRoute+","),
		"a gRPC method":     matching(`name: ":path", exact_match: /shop.v1.Cart/Add`),
		"some gRPC methods": matching(`name: ":path", safe_regex_match: {regex: '/shop\.v1\.Cart/(Add|Remove)'}`),
		"all but one path":  matching(`name: ":path", exact_match: /healthz`).and("descriptor_value: v,", "descriptor_value: v, expect_match: false,"),
		"a forged header that is removed before authentication": {"BEFORE", mutation("remove: x-user") + `{name: auth, typed_config: {"@type": ~http.ext_authz.v3.ExtAuthz}},`},
		"a removal that is disabled":                            {"BEFORE", mutation("remove: x-user"), "name: mutate,", "name: mutate, disabled: true,"},
		"an open last part":                                     matching(`name: ":path", safe_regex_match: {regex: "/users/[^/]+"}`),
		"methods in any case":                                   matching(`name: ":method", safe_regex_match: {regex: "(?i)get|post"}`),
	} {
		s := newSetUp(t, "s", e)
		assert.Empty(t, findings(t, s.rules, bootstrap(s)), name)
	}
}

func TestARuntimeValueTurnsFormatsOn(t *testing.T) {
	t.Parallel()
	s := newSetUp(t, "formats", byFormat.and("[{key: user,", "[{key: user, value: u,"))
	text := bootstrap(s) + "layered_runtime: {layers: [{name: static, static_layer: " +
		"{envoy.reloadable_features.enable_formatter_for_ratelimit_action_descriptor_value: true}}]}"
	assert.Empty(t, findings(t, s.rules, text))
	hosts := testenv.Hosts{"envoy-rls": {serve(t, []setUp{s})}, "upstream": {testenv.StartUpstream(t, nil)}}
	assert.Equal(t, 2, passed(t, testenv.StartEnvoy(t, text, hosts).URL))
}

func TestEachFindingIsTrueOfARealEnvoy(t *testing.T) {
	t.Parallel()
	proofs := slices.Concat(refusals, misbehaviours)
	var faulty, mended []setUp
	for i, p := range proofs {
		faulty = append(faulty, newSetUp(t, fmt.Sprint("faulty", i), p.both.and(p.faulty...)))
		mended = append(mended, newSetUp(t, fmt.Sprint("mended", i), p.both.and(p.mended...)))
	}
	running := slices.Concat(faulty[len(refusals):], mended)
	hosts := testenv.Hosts{
		"envoy-rls": {serve(t, running)},
		"upstream":  {testenv.StartUpstream(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("x-cost", "1") })},
	}
	hosts["sidecar"] = []string{strings.TrimPrefix(testenv.StartEnvoy(t, bootstrap(sidecar(t)), hosts).URL, "http://")}
	envoy := testenv.StartEnvoy(t, bootstrap(running...), hosts)

	for i, p := range proofs {
		t.Run(p.finding, func(t *testing.T) {
			assert.Contains(t, findings(t, faulty[i].rules, bootstrap(faulty[i])), strings.ReplaceAll(p.finding, "ID", faulty[i].id))
			if i < len(refusals) {
				output, err := exec.Command(testenv.Program(t, "envoy"), "--mode", "validate", "--config-yaml", bootstrap(faulty[i])).CombinedOutput()
				assert.Error(t, err)
				assert.Contains(t, string(output), "error initializing configuration")
			} else {
				assert.NotEqual(t, 2, passed(t, envoy.URLs[faulty[i].id]))
			}

			assert.Empty(t, findings(t, mended[i].rules, bootstrap(mended[i])))
			if url := envoy.URLs[mended[i].id]; p.late {
				testenv.Eventually(t, "a refusal", func() bool { return !ask(t, url, 0) })
			} else {
				assert.Equal(t, 2, passed(t, url))
			}
		})
	}
}
