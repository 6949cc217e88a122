package kube

import (
	"strings"
	"text/template"

	"envoy-rls/internal/testenv"
)

// Proxy is what a control plane tells an Envoy about rate limits. Each part but Cluster is JSON, or YAML in flow style.
type Proxy struct {
	Filter      string // the HTTP filter that goes before the router
	RateLimits  string // of the virtual host; optional
	RouteConfig string // the route's RateLimitPerRoute; optional
	Cluster     string // the name by which Filter knows the service
	TLS         string // the cluster's UpstreamTlsContext; optional
	Tracing     string // of the connection manager; optional
}

// StartProxy runs an Envoy that asks the pod's port 8081 about each request, in front of an application that answers 200.
func StartProxy(tb testenv.TB, proxy Proxy, pod *Pod) *testenv.Envoy {
	tb.Helper()
	var config strings.Builder
	must(tb, bootstrap.Execute(&config, proxy))
	hosts := testenv.Hosts{"service": {pod.Addr(8081)}, "upstream": {testenv.StartUpstream(tb, nil)}}
	return testenv.StartEnvoy(tb, config.String(), hosts)
}

// Statuses sends count requests, one after another, and returns the status of each.
func Statuses(tb testenv.TB, count int, url string, headers ...string) []int {
	tb.Helper()
	statuses := make([]int, count)
	for i := range statuses {
		statuses[i] = testenv.Get(tb, url, headers...).Status
	}
	return statuses
}

var bootstrap = template.Must(template.New("").Parse(`
static_resources:
  listeners:
    - name: http
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: http
                use_remote_address: true
                {{with .Tracing}}tracing: {{.}}{{end}}
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      {{with .RateLimits}}rate_limits: {{.}}{{end}}
                      routes:
                        - match: {prefix: /}
                          route: {cluster: upstream}
                          {{with .RouteConfig}}typed_per_filter_config: {envoy.filters.http.ratelimit: {{.}} }{{end}}
                http_filters:
                  - {{.Filter}}
                  - name: envoy.filters.http.router
                    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
  clusters:
    - name: "{{.Cluster}}"
      {{with .TLS}}transport_socket: {name: envoy.transport_sockets.tls, typed_config: {{.}} }{{end}}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: "{{.Cluster}}"
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: service}}}}]}]
    - name: upstream
      load_assignment:
        cluster_name: upstream
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: upstream}}}}]}]
`))
