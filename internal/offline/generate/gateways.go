package generate

import (
	"maps"
	"slices"
)

func (g generator) envoyGateway() output {
	type extension struct {
		Name  string `json:"name"`
		Type  string `json:"type"`
		Value string `json:"value"`
	}
	var spec struct {
		TargetRefs []reference `json:"targetRefs"`
		ExtAuth    struct {
			GRPC struct {
				BackendRefs []reference `json:"backendRefs"`
				Settings    struct {
					CircuitBreaker struct {
						MaxParallelRequests int `json:"maxParallelRequests"`
						MaxPendingRequests  int `json:"maxPendingRequests"`
					} `json:"circuitBreaker"`
				} `json:"backendSettings"`
			} `json:"grpc"`
			Timeout           string      `json:"timeout"`
			FailOpen          bool        `json:"failOpen"`
			StatusOnError     int32       `json:"statusOnError,omitempty"`
			ContextExtensions []extension `json:"contextExtensions"`
		} `json:"extAuth"`
	}
	service, namespace, _ := g.Service.inKubernetes()
	spec.TargetRefs = g.gateways()
	auth := &spec.ExtAuth
	auth.GRPC.BackendRefs = []reference{{Name: service, Namespace: namespace, Port: g.Service.Port}}
	auth.GRPC.Settings.CircuitBreaker.MaxParallelRequests = maxCalls
	auth.GRPC.Settings.CircuitBreaker.MaxPendingRequests = maxCalls
	auth.Timeout, auth.FailOpen = g.milliseconds(), !g.FailsClosed()
	if g.FailsClosed() {
		auth.StatusOnError = int32(statusOnError)
	}
	extensions := g.contextExtensions()
	for _, name := range slices.Sorted(maps.Keys(extensions)) {
		auth.ContextExtensions = append(auth.ContextExtensions, extension{name, "Value", extensions[name]})
	}

	const group, kind = "gateway.envoyproxy.io", "SecurityPolicy"
	documents := []any{object{APIVersion: group + "/v1alpha1", Kind: kind, Metadata: objectMetadata{Name: g.objectName(), Namespace: g.Namespace}, Spec: spec}}
	if namespace != g.Namespace { // It comes first: without it, the policy answers every request with 500.
		grant := struct {
			From []reference `json:"from"`
			To   []reference `json:"to"`
		}{[]reference{{Group: new(group), Kind: kind, Namespace: g.Namespace}}, []reference{{Group: new(""), Kind: "Service", Name: service}}}
		documents = slices.Insert(documents, 0, any(object{
			APIVersion: gatewayGroup + "/v1beta1", Kind: "ReferenceGrant", Spec: grant,
			Metadata: objectMetadata{Name: name + "-from-" + g.Namespace, Namespace: namespace},
		}))
	}
	return output{"Envoy Gateway 1.9 or later", []string{
		"Only one SecurityPolicy applies to a route. If you have one, copy extAuth into it. It takes a single authorization server.",
	}, documents}
}

func (g generator) contour() output {
	service, namespace, _ := g.Service.inKubernetes()
	var spec struct {
		Protocol      string      `json:"protocol"`
		Services      []reference `json:"services"`
		TimeoutPolicy struct {
			Response string `json:"response"`
		} `json:"timeoutPolicy"`
		CircuitBreakerPolicy struct {
			MaxRequests        int `json:"maxRequests"`
			MaxPendingRequests int `json:"maxPendingRequests"`
		} `json:"circuitBreakerPolicy"`
	}
	spec.Protocol = "h2c" // The default is TLS.
	spec.Services = []reference{{Name: service, Port: g.Service.Port}}
	spec.TimeoutPolicy.Response = g.milliseconds()
	spec.CircuitBreakerPolicy.MaxRequests = maxCalls
	spec.CircuitBreakerPolicy.MaxPendingRequests = maxCalls

	var settings struct {
		Auth struct {
			ExtensionService string `json:"extensionService"`
			FailOpen         bool   `json:"failOpen"`
			ResponseTimeout  string `json:"responseTimeout"`
			AuthPolicy       struct {
				Context map[string]string `json:"context"`
			} `json:"authPolicy"`
		} `json:"globalExtAuth"`
	}
	auth := &settings.Auth
	auth.ExtensionService = namespace + "/" + service
	auth.FailOpen, auth.ResponseTimeout = !g.FailsClosed(), g.milliseconds()
	auth.AuthPolicy.Context = g.contextExtensions()

	return output{"Contour 1.33 or later", []string{
		"Copy globalExtAuth from the ConfigMap into Contour's own, and restart Contour.",
		"An HTTPProxy that names an authorization server of its own asks only that one, and is not limited.",
	}, []any{
		object{APIVersion: "projectcontour.io/v1alpha1", Kind: "ExtensionService", Metadata: objectMetadata{Name: service, Namespace: namespace}, Spec: spec},
		g.snippet(g.Namespace, "contour.yaml", settings),
	}}
}
