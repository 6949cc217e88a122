# Five failed logins from one address, then a lockout that grows.
static_resources:
  listeners:
    - name: http
      address: {socket_address: {address: 0.0.0.0, port_value: 10000}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: http
                use_remote_address: true
                normalize_path: true
                merge_slashes: true
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - match: {prefix: /login}
                          route: {cluster: upstream}
                          typed_per_filter_config:
                            envoy.filters.http.ratelimit:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                              rate_limits:
                                # Before the request: take one try.
                                - actions:
                                    - remote_address: {}
                                    - request_headers: {header_name: x-request-id, descriptor_key: rls.reserve}
                                # After the response: a 401 keeps it, and any other status gives it back.
                                # A client that hangs up has no status, so Envoy sends no settle, and the try is kept.
                                - actions:
                                    - remote_address: {}
                                    - request_headers: {header_name: x-request-id, descriptor_key: rls.settle}
                                  hits_addend: {format: "%CEL(response.code in [0, 401] ? 1 : 0)%"}
                                  apply_on_stream_done: true
                        - match: {prefix: /}
                          route: {cluster: upstream}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: login
                      timeout: 0.1s
                      failure_mode_deny: true
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service: {envoy_grpc: {cluster_name: envoy-rls}}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: envoy-rls
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: envoy-rls
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: envoy-rls, port_value: 8081}}}
    - name: upstream
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      load_assignment:
        cluster_name: upstream
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: upstream, port_value: 8000}}}
