// Package check finds mistakes before rules are deployed: in the rules themselves, and between them and Envoy's
// configuration. What is valid is package config's to say; this one finds what is valid and will not work as meant.
//
// It knows nothing of flags or terminals.
//
// # In the rules
//
// Besides the warnings of package config, there is one for:
//
//   - an item of limits: that never applies, because an earlier one of its name, an exemption, its unless or its file's
//     when leaves it no request
//   - an attribute that no limit uses
//   - a wildcard, regex or bare key that can never match, because an earlier pattern takes all its values
//   - a rule that does nothing: it has no limit and no rules below it, and is not there to exclude a value from a
//     broader rule
//   - a range or a regex written as value
//   - a cooldown on a counter that clients share, since one could lock out all
//   - a cost above what the limit ever holds
//   - replaces with a name that no limit has
//   - limits that share a counter but have different amounts, unless they are alternatives for one descriptor, such as
//     a free and a pro plan
//   - two enforced limits in one list whose order matters, because they have the same algorithm, period and entries
//   - limits that share a counter under different names, with the count_by that would part them. The service logs this
//     too
//   - limits that have the same name and count_by, but do not share a counter
//
// # In Envoy's configuration
//
// It reads the HTTP and network rate limit filters and the quota filter, and assumes that each calls envoy-rls. It
// ignores the local rate limit filter. It finds, by kind:
//
//   - Envoy refuses it: an unknown field, a missing or invalid value, a type of the v2 API, a filter after the router
//   - Envoy ignores it: hits_addend in a route's or virtual host's rate_limits; a timeout inside grpc_service; a format
//     such as %REQ(x-user)% in a descriptor_value, unless a runtime value turns formats on; a key in
//     typed_per_filter_config that is no filter's name
//   - The quota filter lacks it: a token_bucket in no_assignment_behavior, which crashes Envoy; requests_per_time_unit,
//     which lets all pass; a RateLimitQuotaOverride on a route; filter_enabled, filter_enforced and
//     reuse_last_assignment; a reporting_interval other than 5 s
//   - No call arrives: a cluster that is missing, has no endpoints, lacks HTTP/2 or has max_requests: 0; an Istio
//     cluster that is called without an authority
//   - Nothing is sent: a stage that no filter has; rate_limits that Envoy ignores in favour of other rate_limits; a
//     route that an earlier one hides; a filter that is enabled for 0%
//   - A route escapes a limit: its own rate_limits take the place of the virtual host's or the filter's. If that is
//     meant, say so with vh_rate_limits: IGNORE in its RateLimitPerRoute
//   - Nothing is refused: a rule that is reached only with apply_on_stream_done; a hits_addend from the response,
//     without apply_on_stream_done
//   - An action never has a value: path for :path; a header or metadata that a later filter or the router sets; a
//     header that an earlier filter, internal_only_headers or the connection manager has removed; a metadata key that
//     is misspelt, or holds a number
//   - A matcher never matches: a method in lower case; a pattern in exact or prefix; a host with its scheme; two values
//     of one header, both required
//   - A request counts twice: two filters with one domain; one descriptor in two items or two patches; a descriptor
//     that skip_if_absent shortens into another
//   - A client can escape: remote_address without use_remote_address; x-forwarded-for as a key; CEL's source.address,
//     which includes the port; an address that is appended to the client's own header; xff_trusted_cidrs with
//     0.0.0.0/0; an exact :path or a regex that a query string defeats
//   - A patch matches nothing: a virtual host named * or without its port; a filter's old name, such as envoy.router; a
//     proxyVersion from before Istio 1.20; a filter that only a later patch inserts; a waypoint without targetRefs
//   - A patch undoes another: a MERGE that replaces the filter's domain, or an entry of typed_per_filter_config
//   - A reservation is incomplete: a reserve with no settle on its route; a settle without apply_on_stream_done, or
//     with another ID; a concurrency limit that nothing reserves
//   - A limits: list gets too little: an attribute, a request's end or its body that a limit needs and the filter does
//     not send; a claim with no JWT filter before it; an address that a client can write; a listener's buffer below
//     --max-body
//   - Authorization refuses all: a filter that fails closed for a domain that does not; in Istio, a provider that is
//     missing, or a second one
//   - The rules do not fit: a domain without rules; a descriptor or bucket that no rule can match; a rule that no
//     action produces; a max_wait above three quarters of the filter's timeout
//
// Listeners, routes, clusters and the rate limit filters are decoded into Envoy's own types, and validated by its
// constraints. Other extensions, names that are used twice, a route's regex and the size of any regex are not
// validated; envoy --mode validate does that. An unknown field is an error in a bootstrap, and a warning in a patch or
// an xDS file, where Envoy ignores it.
//
// # How the findings are tested
//
// Each finding about Envoy and a descriptor tree is tested on a real Envoy 1.40. The test shows that Envoy refuses the
// faulty configuration or limits wrongly with it, and that it limits correctly after the advised change.
//
// make mesh does the same for most findings about Istio's gateways, under the real istiod. The others are based on
// Istio's source and are not run: those about sidecars, waypoints, network filters, what Istio refuses, a listener's
// name, a host's letter case, domainName, and a patch that is placed by another patch's filter. Those about Contour are
// based on its documentation, and Contour is not run.
package check
