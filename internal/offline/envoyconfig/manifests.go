package envoyconfig

import (
	"regexp"
	"strings"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/offline/envoyconfig/protoyaml"
)

// looksLikeEnvoy goes by the text, so that a ConfigMap's entry that does not parse is reported rather than passed over.
var looksLikeEnvoy = regexp.MustCompile(`(?m)(^\s*(- )?|["'{,]\s*)(static_?[rR]esources|filter_?[cC]hains|virtual_?[hH]osts|load_?[aA]ssignment)["']?\s*:`).MatchString

// looksLikeContour finds Contour's own configuration file.
var looksLikeContour = regexp.MustCompile(`(?m)^(rateLimitService|globalExtAuth)\s*:`).MatchString

// readManifest reads a Kubernetes object.
func (r *reader) readManifest(object protoyaml.Node) {
	group, _, _ := strings.Cut(object.Get("apiVersion").Text(), "/")
	spec := object.Get("spec")
	switch kind := object.Get("kind").Text(); {
	case r.readAuthorization(object):
	case kind == "ConfigMap":
		r.readConfigMap(object)
	case kind == "EnvoyFilter":
		r.readEnvoyFilter(object)
	case kind == "Service":
		r.mesh.services = append(r.mesh.services, object)
	case kind == "RequestAuthentication":
		r.mesh.authentications = append(r.mesh.authentications, object)
	case kind == "HTTPProxy":
		r.contour.proxies = append(r.contour.proxies, spec)
	case kind == "ExtensionService":
		r.contour.services = append(r.contour.services, object)
	case kind == "ContourConfiguration":
		r.contour.settings = append(r.contour.settings, spec)
	case kind == "ContourDeployment":
		r.contour.settings = append(r.contour.settings, spec.Get("runtimeSettings"))
	case group == "gateway.envoyproxy.io" && kind != "EnvoyProxy" && aboutRateLimits(spec.Words()):
		r.cannotRead(object, "Envoy Gateway makes both Envoy's descriptors and the rules from it; "+
			"give the output of egctl config envoy-proxy all, or a proxy's /config_dump")
	case strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io") && configuresRateLimits(kind, spec):
		r.cannotRead(object, "give the /config_dump of an Envoy that it configures")
	}
}

func configuresRateLimits(kind string, spec protoyaml.Node) bool {
	found := aboutRateLimits(kind)
	spec.Walk(func(key string, n protoyaml.Node) { found = found || aboutRateLimits(key) && n.Text() == "" })
	return found
}

func (r *reader) cannotRead(object protoyaml.Node, instead string) {
	r.unreadable = append(r.unreadable, problem(yamlfile.Error, object.Source(), "the %s %q cannot be read: %s",
		object.Get("kind").Text(), object.Get("metadata", "name").Text(), instead))
}

func (r *reader) readConfigMap(object protoyaml.Node) {
	for name, entry := range object.Get("data").Fields() {
		switch {
		case looksLikeEnvoy(entry.Text()):
			r.readFile(entry.Embedded(name.Text()))
		case looksLikeContour(entry.Text()):
			documents, faults := protoyaml.Parse(entry.Embedded(name.Text()))
			r.add(faults...)
			r.contour.settings = append(r.contour.settings, documents...)
		}
	}
}
