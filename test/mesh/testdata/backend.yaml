# An application that answers 200, says that it used 250 tokens, or under /v1/ many more, and listens on port 8000.
apiVersion: v1
kind: ConfigMap
metadata: {name: backend}
data:
  envoy.yaml: |
    static_resources:
      listeners:
        - address: {socket_address: {address: 0.0.0.0, port_value: 8000}}
          filter_chains:
            - filters:
                - name: http
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                    stat_prefix: http
                    route_config:
                      response_headers_to_add: [{header: {key: x-tokens-used, value: "250"}}]
                      virtual_hosts: [{name: all, domains: ["*"], routes: [
                        {match: {prefix: /v1/}, response_headers_to_add: [{header: {key: content-type, value: application/json}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}],
                         direct_response: {status: 200, body: {inline_string: '{"usage": {"prompt_tokens": 250000, "completion_tokens": 150000}}'}}},
                        {match: {prefix: /}, direct_response: {status: 200}}]}]
                    http_filters: [{name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: backend}
spec:
  selector: {matchLabels: {app: backend}}
  template:
    metadata: {labels: {app: backend}}
    spec:
      containers:
        - name: backend
          image: envoyproxy/envoy
          args: [--config-path, /config/envoy.yaml, --disable-hot-restart, --concurrency, "1", --log-level, warn]
          readinessProbe: {httpGet: {path: /, port: 8000}}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: backend}}]
---
apiVersion: v1
kind: Service
metadata: {name: backend}
spec:
  selector: {app: backend}
  ports: [{name: http, port: 80, targetPort: 8000}]
