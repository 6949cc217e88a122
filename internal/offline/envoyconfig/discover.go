package envoyconfig

import (
	"regexp"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"envoy-rls/internal/config/spelling"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/offline/envoyconfig/protoyaml"
)

// parts are the pieces of Envoy's own configuration that the files hold.
type parts struct {
	networkFilters []placed[*listenerv3.Filter] // of listeners, or on their own
	managers       []placed[*hcmv3.HttpConnectionManager]
	looseFilters   []placed[*hcmv3.HttpFilter] // outside any manager: discovered by name, or an excerpt
	looseSettings  protoyaml.Node              // a typed_per_filter_config outside any route
	listeners      []*listenerv3.Listener
	routeConfigs   []*routev3.RouteConfiguration
	clusters       []*clusterv3.Cluster
	localKeys      [][]string        // of the local rate limit filter's descriptors
	formatsOn      bool              // some file sets formatSwitch
	unreadable     yamlfile.Problems // what may configure rate limits, in a form that is not read
}

// proxy is what is known of the Envoy that a part is meant for.
type proxy struct {
	clusters        []*clusterv3.Cluster
	allClusters     bool             // it has no others
	bootstrap       bool             // the part is in its bootstrap
	running         bool             // the configuration is its dump
	istio           bool             // Istio configures it, and its patches are all that is given
	authentications []protoyaml.Node // the specs of the RequestAuthentications that may select it
	allowDeprecated bool
}

type placed[T any] struct {
	part  T
	proxy *proxy
}

func (r *reader) readFile(file yamlfile.File) {
	r.formatsOn = r.formatsOn || turnsFormatsOn(file.Data)
	documents, faults := protoyaml.Parse(file)
	switch at := (limits.Source{File: file.Name, Line: file.LineOffset}); {
	case isTemplate(file.Data) && !rendered(documents):
		r.errorf(at, "this is a template; give what helm template makes of it")
	case faults != nil:
		r.add(faults...)
	default:
		for _, document := range documents {
			r.discover("", document, protoyaml.Mode{Dialect: protoyaml.Dynamic, Partial: true}, new(proxy))
		}
	}
}

var isTemplate = regexp.MustCompile(`\{\{-?\s*(\.|if |include |range |with |define )`).Match

// rendered reports whether a template's braces, if any, are only inside texts. Elsewhere YAML takes them for an object
// whose key is an object.
func rendered(documents []protoyaml.Node) bool {
	plain := len(documents) > 0
	for _, document := range documents {
		document.Walk(func(_ string, n protoyaml.Node) {
			for key := range n.Fields() {
				plain = plain && !key.IsObject()
			}
		})
	}
	return plain
}

// notInForce are the parts of a config dump that repeat others, or that serve no new requests.
var notInForce = []string{"bootstrap", "static_route_configs", "draining_state", "warming_state", "dynamic_warming_clusters"}

// discover finds the parts by their look, wherever they are: the formats wrap the same parts in different ways.
func (r *reader) discover(key string, n protoyaml.Node, mode protoyaml.Mode, p *proxy) {
	has := func(fields ...string) bool {
		return slices.ContainsFunc(fields, func(field string) bool { return n.Get(field).Present() })
	}
	typeName, _ := n.Typed()
	configType, _ := n.Get("typed_config").Typed()
	switch {
	case slices.ContainsFunc(notInForce, func(name string) bool { return protoyaml.SameField(key, name) }):
		return
	case protoyaml.SameField(key, "typed_per_filter_config") && !r.looseSettings.Present():
		r.looseSettings = n
	case protoyaml.SameField(key, "error_state"):
		r.readRefusedUpdate(n)
		return
	case has("kind") && has("apiVersion", "metadata") && !has("items"):
		r.readManifest(n)
		return
	case has("static_resources"):
		r.readBootstrap(n)
		return
	case has("filter_chains", "default_filter_chain"):
		r.readListener(protoyaml.Decode(r.Decoder, n, new(listenerv3.Listener), mode), p)
	case typeName == clusterType || has("load_assignment", "eds_cluster_config"):
		r.readCluster(n, mode, p)
	case configType == networkFilterType:
		r.networkFilters = append(r.networkFilters, placed[*listenerv3.Filter]{protoyaml.Decode(r.Decoder, n, new(listenerv3.Filter), mode), p})
	case has("http_filters") && has("route_config", "rds"):
		r.managers = append(r.managers, placed[*hcmv3.HttpConnectionManager]{protoyaml.Decode(r.Decoder, n, new(hcmv3.HttpConnectionManager), mode), p})
	case has("virtual_hosts"):
		r.routeConfigs = append(r.routeConfigs, protoyaml.Decode(r.Decoder, n, new(routev3.RouteConfiguration), mode))
	case has("name") && configType != "" && !strings.Contains(configType, ".network."):
		r.looseFilters = append(r.looseFilters, placed[*hcmv3.HttpFilter]{protoyaml.Decode(r.Decoder, n, new(hcmv3.HttpFilter), mode), p})
	default:
		if key == "resources" { // of a file for xDS, which are whole
			mode.Partial = false
		}
		if strings.HasPrefix(typeName, "envoy.admin.") {
			mode.Dialect, p.running, p.allowDeprecated = protoyaml.Running, true, true
			p.allClusters = p.allClusters || strings.HasSuffix(typeName, ".ClustersConfigDump")
		}
		for key, child := range n.Children() {
			r.discover(key, child, mode, p)
		}
		return
	}
	r.noteLocalKeys(n)
}

// misplacedInBootstrap are fields that users put too high. The bootstrap's own type is not linked, since it brings in TLS
// and much else that no finding needs.
var misplacedInBootstrap = []string{"clusters", "listeners", "rate_limit_service"}

var staticResources = []string{"listeners", "clusters", "secrets"}

func (r *reader) readBootstrap(n protoyaml.Node) {
	runtime := n.Get("layered_runtime").Words()
	p := &proxy{bootstrap: true, allClusters: !n.Get("dynamic_resources", "cds_config").Present(), allowDeprecated: strings.Contains(runtime, "deprecated_features")}
	for _, field := range misplacedInBootstrap {
		if n.Get(field).Present() {
			r.errorf(n.Get(field).Source(), "a bootstrap has no field %q, so Envoy refuses the file; clusters and listeners go under "+
				"static_resources, and rate_limit_service in the filter", field)
		}
	}
	for key := range n.Get("static_resources").Fields() {
		if !slices.Contains(staticResources, key.Text()) {
			r.errorf(key.Source(), "static_resources has no field %q, so Envoy refuses the file; %s", key.Text(), spelling.Hint(key.Text(), staticResources))
		}
	}
	mode := protoyaml.Mode{Dialect: protoyaml.Static}
	for _, item := range n.Get("static_resources", "clusters").Items() {
		r.readCluster(item, mode, p)
	}
	for _, item := range n.Get("static_resources", "listeners").Items() {
		r.readListener(protoyaml.Decode(r.Decoder, item, new(listenerv3.Listener), mode), p)
	}
	r.noteLocalKeys(n)
	if runtime != "" {
		r.unchecked("runtime values, which can switch a filter off")
	}
}

func (r *reader) readCluster(n protoyaml.Node, mode protoyaml.Mode, p *proxy) {
	cluster := protoyaml.Decode(r.Decoder, n, new(clusterv3.Cluster), mode)
	p.clusters, r.clusters = append(p.clusters, cluster), append(r.clusters, cluster)
}

func (r *reader) readListener(listener *listenerv3.Listener, p *proxy) {
	r.listeners = append(r.listeners, listener)
	for _, chain := range append(slices.Clip(listener.GetFilterChains()), listener.GetDefaultFilterChain()) {
		for _, filter := range chain.GetFilters() {
			r.networkFilters = append(r.networkFilters, placed[*listenerv3.Filter]{filter, p})
		}
	}
}

func (r *reader) readRefusedUpdate(state protoyaml.Node) {
	if details := state.Get("details"); aboutRateLimits(state.Words()) {
		r.warnf(state.Source(), "Envoy refused the latest update of this resource, and runs without it: %.300s", details.Text())
	}
}

// aboutRateLimits goes by the text, for what is not decoded or need not be.
var aboutRateLimits = regexp.MustCompile(`(?i)rate[_-]?limit`).MatchString

// noteLocalKeys remembers the descriptors of local rate limit filters that take their actions from the routes.
func (r *reader) noteLocalKeys(root protoyaml.Node) {
	root.Walk(func(_ string, n protoyaml.Node) {
		if typeName, config := n.Typed(); typeName == localFilterType && !config.Get("rate_limits").Present() {
			for _, descriptor := range config.Get("descriptors").Items() {
				var keys []string
				for _, entry := range descriptor.Get("entries").Items() {
					keys = append(keys, entry.Get("key").Text())
				}
				r.localKeys = append(r.localKeys, keys)
			}
		}
	})
}
