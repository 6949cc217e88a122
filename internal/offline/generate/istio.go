package generate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"envoy-rls/internal/policy"
)

// selection is the proxies that one of Istio's resources is for.
type selection struct {
	WorkloadSelector *labels     `json:"workloadSelector,omitempty"`
	Selector         *labels     `json:"selector,omitempty"`
	TargetRefs       []reference `json:"targetRefs,omitempty"`
}

type labels struct {
	Labels      map[string]string `json:"labels,omitempty"`
	MatchLabels map[string]string `json:"matchLabels,omitempty"`
}

func (g generator) context() string {
	if g.Proxy == Gateway {
		return "GATEWAY"
	}
	return "SIDECAR_INBOUND" // It is also for waypoints.
}

// selector is never empty for an AuthorizationPolicy, which has no context: it would then be for every pod, the service's too.
func (g generator) selector() map[string]string {
	if g.Via == Authz && len(g.Selector) == 0 && g.Gateway == "" {
		return map[string]string{"istio": "ingressgateway"}
	}
	return g.Selector
}

func (g generator) istio() output {
	if g.Via == Authz {
		notes := slices.Concat([]string{
			"FIRST add the ConfigMap's provider to your meshConfig. Istio refuses every request under a policy whose provider it lacks.",
			"Istio names no domain and trusts no proxy in its calls. Run the service with " + g.serviceFlags() + ".",
		}, oneProviderNote)
		return output{"no EnvoyFilter", notes, []any{g.snippet("istio-system", "mesh", g.meshConfig()), g.authorizationPolicy()}}
	}
	return output{"Istio " + oldestIstio + " or later", g.envoyFilterNotes(), []any{g.envoyFilter()}}
}

var oneProviderNote = []string{"By default Istio refuses every request to a workload whose CUSTOM policies name two providers.",
	"To keep one that you have, give istiod PILOT_ENABLE_MULTIPLE_CUSTOM_AUTHZ_PROVIDERS=true."}

func (g generator) serviceFlags() string {
	return fmt.Sprintf("--authz-domain %+q --trusted-hops %d", g.Domain, g.TrustedHops)
}

func (g generator) envoyFilterNotes() []string {
	return slices.Concat(
		when(g.Proxy == Gateway, "For clients' addresses, set gatewayTopology.numTrustedProxies behind an HTTP load balancer. Behind a TCP one that would",
			"let clients choose theirs: use the PROXY protocol, or externalTrafficPolicy: Local."),
		when(g.Proxy == Waypoint, "Istio does not support EnvoyFilter on waypoints. If your limits allow it, prefer --via authz."),
		when(g.needs(policy.Claim), "For claims, a RequestAuthentication must select the same proxies."),
		g.metadataNotes(),
		g.bufferNotes(),
	)
}

func (g generator) envoyFilter() object {
	type named struct {
		Name      string `json:"name"`
		SubFilter *named `json:"subFilter,omitempty"`
	}
	type configPatch struct {
		ApplyTo string `json:"applyTo"`
		Match   struct {
			Context  string `json:"context"`
			Listener struct {
				FilterChain struct {
					Filter named `json:"filter"`
				} `json:"filterChain"`
			} `json:"listener"`
		} `json:"match"`
		Patch struct {
			Operation string  `json:"operation"`
			Value     message `json:"value"`
		} `json:"patch"`
	}
	var spec struct {
		selection
		ConfigPatches []configPatch `json:"configPatches"`
	}
	spec.TargetRefs = g.gateways()
	if len(g.Selector) > 0 {
		spec.WorkloadSelector = &labels{Labels: g.Selector}
	}
	service := grpcService(fmt.Sprintf("outbound|%d||%s", g.Service.Port, g.Service.Host), g.Service.Host)
	for _, filter := range g.rateLimitFilters(service) {
		p := configPatch{ApplyTo: "HTTP_FILTER"}
		p.Match.Context = g.context()
		p.Match.Listener.FilterChain.Filter = named{managerName, &named{Name: routerName}}
		p.Patch.Operation = "INSERT_BEFORE"
		p.Patch.Value = message{filter}
		spec.ConfigPatches = append(spec.ConfigPatches, p)
	}
	// A waypoint, and a gateway whose clusters are filtered, get a cluster for the service only if it is named here.
	referenced := map[string]string{"envoyfilter.istio.io/referenced-services": g.Service.Host}
	return object{APIVersion: "networking.istio.io/v1alpha3", Kind: "EnvoyFilter", Metadata: objectMetadata{g.objectName(), g.Namespace, referenced}, Spec: spec}
}

type meshConfig struct {
	Providers []provider `json:"extensionProviders"`
}

type provider struct {
	Name string `json:"name"`
	GRPC struct {
		Service       string `json:"service"`
		Port          uint16 `json:"port"`
		Timeout       string `json:"timeout"`
		FailOpen      bool   `json:"failOpen"`
		StatusOnError string `json:"statusOnError,omitempty"`
	} `json:"envoyExtAuthzGrpc"`
}

func (g generator) meshConfig() meshConfig {
	p := provider{Name: name}
	p.GRPC.Service, p.GRPC.Port = g.Service.Host, g.Service.Port
	p.GRPC.Timeout, p.GRPC.FailOpen = g.seconds(), !g.FailsClosed()
	if g.FailsClosed() {
		p.GRPC.StatusOnError = strconv.Itoa(int(statusOnError))
	}
	return meshConfig{[]provider{p}}
}

func (g generator) authorizationPolicy() object {
	spec := struct {
		selection
		Action   string     `json:"action"`
		Provider reference  `json:"provider"`
		Rules    []struct{} `json:"rules"` // An empty rule takes every request.
	}{selection{TargetRefs: g.gateways()}, "CUSTOM", reference{Name: name}, make([]struct{}, 1)}
	if selector := g.selector(); len(selector) > 0 {
		spec.Selector = &labels{MatchLabels: selector}
	}
	return object{APIVersion: "security.istio.io/v1", Kind: "AuthorizationPolicy", Metadata: objectMetadata{Name: g.objectName(), Namespace: g.Namespace}, Spec: spec}
}

// helm gives the chart the rules too, so that one upgrade changes both sides.
func (g generator) helm() output {
	type authz struct {
		Domain      string `json:"domain"`
		TrustedHops uint32 `json:"trustedHops"`
	}
	var values struct {
		Rules map[string]string `json:"rules,omitempty"`
		Authz *authz            `json:"authz,omitempty"`
		Istio struct {
			Enabled        bool              `json:"enabled"`
			Namespace      string            `json:"namespace"`
			Context        string            `json:"context"`
			WorkloadLabels map[string]string `json:"workloadLabels,omitempty"`
			TargetRefs     []reference       `json:"targetRefs,omitempty"`
			AuthzProvider  string            `json:"authzProvider,omitempty"`
			HTTPFilters    []message         `json:"httpFilters,omitempty"`
		} `json:"istio"`
	}
	values.Rules = g.RuleFiles
	istio := &values.Istio
	istio.Enabled, istio.Namespace, istio.Context = true, g.Namespace, g.context()
	istio.WorkloadLabels, istio.TargetRefs = g.selector(), g.gateways()
	notes := []string{"These are values for the chart. Add image.repository, image.tag and redis.url."}
	if g.Via == RateLimit {
		istio.HTTPFilters = messages(g.rateLimitFilters(nil))
		return output{"Istio " + oldestIstio + " or later", append(notes, g.envoyFilterNotes()...), []any{values}}
	}
	istio.AuthzProvider, values.Authz = name, &authz{g.Domain, g.TrustedHops}
	settings, _ := toYAML(g.meshConfig()) // Strings and numbers always encode.
	notes = slices.Concat(notes, oneProviderNote,
		[]string{"FIRST add this provider to your meshConfig. Istio refuses every request under a policy whose provider it lacks.", ""},
		strings.Split(settings, "\n"))
	return output{"no EnvoyFilter", notes, []any{values}}
}
