package config

import (
	"iter"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
)

// builder gathers the domains of one load.
type builder struct {
	yamlfile.Reader
	options Options
	overlay overlay
	domains map[string]*domain
	zones   zones
	sheets  sheets
}

// domain is one that further documents may add to.
type domain struct {
	*limits.Domain
	own      limits.Settings // what its documents set, the first to set a key winning
	siblings siblings
}

// scope is what a descriptor takes from the document and the descriptors around it.
type scope struct {
	settings limits.Settings
	overlay  overlay  // the entries for this domain
	keys     []string // of the descriptors from the root down

	inherited int64 // bytes that a rule here keeps of those above it
}

func newBuilder(options Options, kept sheets) *builder {
	b := &builder{options: options, domains: map[string]*domain{}, zones: zones{}, sheets: kept}
	b.overlay = b.readOverlay(options.Overlay)
	return b
}

func (b *builder) load(path string) Result { return b.parse(readAll(&b.Reader, path, b.options)) }

func (b *builder) parse(files iter.Seq[File]) Result {
	for _, file := range b.Admit(files) {
		for _, document := range b.Documents(file) {
			b.addDocument(document)
		}
	}
	return b.result()
}

func (b *builder) result() Result {
	if b.Failed() {
		return Result{Problems: b.Problems()}
	}
	var domains []*limits.Domain
	for _, d := range b.domains {
		domains = append(domains, d.Domain)
	}
	b.domains = nil // Their siblings make way for the rule set's index.
	rules := limits.NewRuleSet(domains...)
	tables := b.readTables(rules)
	if b.Failed() {
		return Result{Problems: b.Problems()}
	}
	return Result{Rules: rules, Tables: tables, Problems: b.Problems()}
}

func (b *builder) addDocument(document yamlfile.Node) {
	if IsManifest(document.Map()) {
		document.Errorf("this is a Kubernetes manifest, not a rule file; mount the ConfigMap and give its folder")
		return
	}
	m := inDomain.read(document)
	d := b.domainNamed(m.Require("domain"))
	own, overlay := readSettings(m), b.overlay.selecting(d.Name)
	d.own = d.own.Or(own)
	d.Settings = overlay.settings().Or(d.own).Or(b.options.Defaults)

	s := scope{settings: overlay.settings().Or(own).Or(b.options.Defaults), overlay: overlay}
	rules := b.readRules(m.Get("descriptors"), s, d.siblings)
	for _, r := range rules {
		r.Settings = r.Settings.Or(s.settings)
	}
	d.Rules = append(d.Rules, rules...)
}

// IsManifest reports whether a document is a Kubernetes object.
func IsManifest(document *yamlfile.Map) bool {
	return document.Get("apiVersion").Given() && document.Get("kind").Given()
}

// domainNamed returns the domain that a document adds to. After an error it is one that no rule set will hold.
func (b *builder) domainNamed(n yamlfile.Node) *domain {
	d := &domain{Domain: &limits.Domain{Name: n.Text(), Source: n.Source()}, siblings: siblings{}}
	switch earlier := b.domains[d.Name]; {
	case d.Name == "":
	case earlier == nil:
		b.domains[d.Name] = d
	case b.options.MergeDomains:
		return earlier
	default:
		n.Errorf("domain %.80q is already defined at %s; join the two, or set MERGE_DOMAIN_CONFIG=true", d.Name, earlier.Source)
	}
	return d
}

func readSettings(m *yamlfile.Map) limits.Settings {
	return limits.Settings{
		Algorithm:   readDefaultAlgorithm(m.Get("algorithm")),
		Charge:      yamlfile.Choice(m.Get("charge"), limits.Charges),
		FailureMode: yamlfile.Choice(m.Get("failure_mode"), limits.FailureModes),
		Headers:     yamlfile.Choice(m.Get("headers"), limits.HeaderStyles),
		Body:        yamlfile.Choice(m.Get("body"), limits.BodyStyles),
	}
}
