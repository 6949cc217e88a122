# Made by envoy-rls generate, for the domain "api". It needs Envoy 1.36 or later.
static_resources:
  listeners:
    - name: http
      address: {socket_address: {address: "0.0.0.0", port_value: 10000}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: http
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes: [{name: upstream, match: {prefix: /}, route: {cluster: upstream, timeout: 0s}}]
                http_filters:
                  - name: envoy-rls.api
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: api
                      timeout: 0.1s
                      rate_limited_as_resource_exhausted: true
                      rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: envoy-rls}}, transport_api_version: V3}
                      rate_limits:
                        - actions:
                            - generic_key:
                                descriptor_value: "address header:x-tenant-id header:x-user-id host method path"
                                descriptor_key: rls.request
                            - {request_headers: {header_name: ":method", descriptor_key: method, skip_if_absent: true}}
                            - {request_headers: {header_name: ":authority", descriptor_key: host, skip_if_absent: true}}
                            - {request_headers: {header_name: ":path", descriptor_key: path, skip_if_absent: true}}
                            - {remote_address: {}}
                            - request_headers: {header_name: x-tenant-id, descriptor_key: "header:x-tenant-id", skip_if_absent: true}
                            - {request_headers: {header_name: x-user-id, descriptor_key: "header:x-user-id", skip_if_absent: true}}
                  - name: envoy.filters.http.router
                    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
                use_remote_address: true
  clusters:
    - name: envoy-rls
      type: STRICT_DNS
      load_assignment:
        cluster_name: envoy-rls
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: envoy-rls, port_value: 8081}}}}]}]
      health_checks:
        - timeout: 1s
          interval: 1s
          unhealthy_threshold: 2
          healthy_threshold: 1
          grpc_health_check: {}
          no_traffic_interval: 1s
      circuit_breakers: {thresholds: [{max_pending_requests: 100000, max_requests: 100000}]}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      dns_lookup_family: V4_PREFERRED
      ignore_health_on_host_removal: true
    - name: upstream
      type: STRICT_DNS
      load_assignment:
        cluster_name: upstream
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: upstream, port_value: 8000}}}}]}]
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          use_downstream_protocol_config: {http_protocol_options: {}, http2_protocol_options: {}}
      dns_lookup_family: V4_PREFERRED
