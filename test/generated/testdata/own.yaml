# An Envoy that has a rate limit of its own, and like a sidecar lacks use_remote_address. Its first two filters stand for one
# that authenticates, and for the end of a waypoint's tunnel.
static_resources:
  listeners:
    - name: http
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: http
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes:
                        - match: {path: /tree}
                          route: {cluster: upstream, rate_limits: [{actions: [{generic_key: {descriptor_value: tree}}]}]}
                        - {name: mine, match: {prefix: /}, route: {cluster: upstream}}
                http_filters:
                  - name: metadata
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.set_metadata.v3.Config
                      metadata: [{metadata_namespace: auth, value: {org: {id: 1234567890}}}]
                  - name: tunnel
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
                      on_request_headers:
                        - object_key: envoy.filters.listener.original_dst.remote_ip
                          format_string: {text_format_source: {inline_string: "10.1.2.3:4567"}}
                        - object_key: io.istio.peer_principal
                          factory_key: envoy.string
                          format_string: {text_format_source: {inline_string: "spiffe://a/b"}}
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: shop
                      timeout: 0.1s
                      rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: envoy-rls}}}
                  - GENERATED
                  - name: router
                    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
  clusters:
    - name: envoy-rls
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: envoy-rls
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: envoy-rls, port_value: 8081}}}}]}]
    - name: upstream
      load_assignment:
        cluster_name: upstream
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: upstream, port_value: 80}}}}]}]
