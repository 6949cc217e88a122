# Envoy in front of an application, limited by envoy-rls under examples/rules.
# The hosts envoy-rls and upstream are those of examples/docker-compose.yaml.
#
# x-user-id and x-tenant-id are taken on trust here. In production, have your
# authentication filter set them, and put that filter first.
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
                # The client is the peer of the connection, whatever it writes in
                # X-Forwarded-For. Behind a load balancer, see docs/generate.md#the-clients-address.
                use_remote_address: true
                # So that /./login and //login are limited as /login is.
                normalize_path: true
                merge_slashes: true
                access_log:
                  - name: envoy.access_loggers.stdout
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
                      log_format:
                        json_format:
                          path: "%REQ(:PATH)%"
                          status: "%RESPONSE_CODE%"
                          reason: "%DYNAMIC_METADATA(envoy.filters.http.ratelimit:reason)%"
                          limit: "%DYNAMIC_METADATA(envoy.filters.http.ratelimit:limit)%"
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
                              domain: login
                              rate_limits:
                                - actions:
                                    - remote_address: {}
                        # No call is made for this route. The quota filter, below, limits it.
                        - match: {prefix: /bulk}
                          route: {cluster: upstream}
                          typed_per_filter_config:
                            envoy.filters.http.rate_limit_quota:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config: {}
                        - match: {prefix: /}
                          route: {cluster: upstream}
                          typed_per_filter_config:
                            envoy.filters.http.ratelimit:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                              # Each item makes one descriptor, and each action one entry of it.
                              # An item whose header is absent makes none.
                              rate_limits:
                                - actions:
                                    - remote_address: {}
                                - actions:
                                    - request_headers: {header_name: x-user-id, descriptor_key: user}
                                - actions:
                                    - request_headers: {header_name: x-tenant-id, descriptor_key: tenant}
                                    - request_headers: {header_name: ":path", descriptor_key: path}
                                - actions:
                                    - generic_key: {descriptor_key: scope, descriptor_value: global}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: api
                      # envoy-rls answers within three quarters of this, even if Redis is frozen.
                      timeout: 0.1s
                      # For when envoy-rls itself is unreachable. While only Redis is,
                      # each domain's failure_mode decides.
                      failure_mode_deny: false
                      enable_x_ratelimit_headers: DRAFT_VERSION_03
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service: {envoy_grpc: {cluster_name: envoy-rls}}
                  # Only for /bulk; see docs/quota-service.md. Leave it out if you have no such route.
                  - name: envoy.filters.http.rate_limit_quota
                    disabled: true
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.rate_limit_quota.v3.RateLimitQuotaFilterConfig
                      domain: bulk
                      rlqs_server: {envoy_grpc: {cluster_name: envoy-rls}}
                      bucket_matchers:
                        on_no_match:
                          action:
                            name: bulk
                            typed_config:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.rate_limit_quota.v3.RateLimitQuotaBucketSettings
                              bucket_id_builder:
                                bucket_id_builder:
                                  route: {string_value: bulk}
                              reporting_interval: 5s
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: envoy-rls
      # One endpoint for each address of the name, so calls spread over the replicas.
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      # A stopping replica fails this check first and goes on answering for --drain.
      health_checks:
        - grpc_health_check: {}
          interval: 1s
          no_traffic_interval: 1s
          timeout: 1s
          healthy_threshold: 1
          unhealthy_threshold: 2
      ignore_health_on_host_removal: true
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

admin:
  address: {socket_address: {address: 127.0.0.1, port_value: 9901}}
