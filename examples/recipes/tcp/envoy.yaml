# A limit on new TCP connections from each address.
static_resources:
  listeners:
    - name: tcp
      address: {socket_address: {address: 0.0.0.0, port_value: 10000}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.ratelimit
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.ratelimit.v3.RateLimit
                stat_prefix: connections
                domain: tcp
                timeout: 0.1s
                descriptors:
                  - entries: [{key: address, value: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"}]
                rate_limit_service:
                  transport_api_version: V3
                  grpc_service: {envoy_grpc: {cluster_name: envoy-rls}}
            - name: envoy.filters.network.tcp_proxy
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
                stat_prefix: tcp
                cluster: upstream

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
