package generate

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// object is a Kubernetes resource.
type object struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   objectMetadata    `json:"metadata"`
	Spec       any               `json:"spec,omitempty"`
	Data       map[string]string `json:"data,omitempty"`
}

type objectMetadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// reference names another resource.
type reference struct {
	Group     *string `json:"group,omitempty"`
	Kind      string  `json:"kind,omitempty"`
	Name      string  `json:"name,omitempty"`
	Namespace string  `json:"namespace,omitempty"`
	Port      uint16  `json:"port,omitempty"`
}

const gatewayGroup = "gateway.networking.k8s.io"

// gateways returns the Gateway that the user has chosen, if any.
func (g generator) gateways() []reference {
	if g.Gateway == "" {
		return nil
	}
	return []reference{{Group: new(gatewayGroup), Kind: "Gateway", Name: g.Gateway}}
}

var unfitForName = regexp.MustCompile(`[^a-z0-9]+`)

// objectName differs from domain to domain, so that applying one's resources does not replace another's.
func (g generator) objectName() string {
	fit := unfitForName.ReplaceAllString(strings.ToLower(g.Domain), "-")
	fit = strings.Trim(fit[:min(len(fit), 40)], "-")
	if fit == g.Domain {
		return name + "-" + fit
	}
	sum := sha256.Sum256([]byte(g.Domain))
	return fmt.Sprintf("%s-%s-%x", name, fit, sum[:3])
}

// snippet is a ConfigMap that holds settings for the user to copy into a controller's own. Applying that one would drop
// the rest of it.
func (g generator) snippet(namespace, key string, settings any) object {
	text, _ := toYAML(settings) // Strings and numbers always encode.
	return object{APIVersion: "v1", Kind: "ConfigMap", Metadata: objectMetadata{Name: g.objectName(), Namespace: namespace}, Data: map[string]string{key: text}}
}

// seconds writes the timeout as protobuf does, which Go's parser reads too.
func (g generator) seconds() string { return fmt.Sprintf("%gs", g.timeout().Seconds()) }

// milliseconds writes it as the Gateway API does, which takes no fractions.
func (g generator) milliseconds() string { return fmt.Sprintf("%dms", g.timeout().Milliseconds()) }
