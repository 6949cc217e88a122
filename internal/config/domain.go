package config

import (
	"cmp"
	"iter"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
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
	tree     limits.Source // of the first document that is more than a list, if there is one
	list     *listBuilder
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
		if d.list != nil {
			d.List = policy.New(d.list.attributes, d.list.files)
		}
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
	checkListKeys(m)
	hasList := m.Get("limits").Written()
	hasTree := !hasList || m.Get("descriptors").Written()
	d := b.domainNamed(m.Require("domain"), hasTree)
	own, overlay := readSettings(m), b.overlay.selecting(d.Name)
	s := scope{settings: overlay.settings().Or(own).Or(b.options.Defaults), overlay: overlay}
	if hasList {
		b.addList(m, d, s.settings)
	}
	if !hasTree {
		own = limits.Settings{} // A team's settings are for its own limits.
	}
	d.own = d.own.Or(own)
	d.Settings = overlay.settings().Or(d.own).Or(b.options.Defaults)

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

// domainNamed returns the domain that a document adds to. Any number of documents may add lists.
func (b *builder) domainNamed(n yamlfile.Node, hasTree bool) *domain {
	name := n.Text()
	d := b.domains[name]
	if d == nil || name == "" {
		d = &domain{Domain: &limits.Domain{Name: name, Source: n.Source()}, siblings: siblings{}}
		b.domains[name] = d
	}
	if !hasTree {
		return d
	}
	if d.tree != (limits.Source{}) && !b.options.MergeDomains {
		n.Errorf("domain %.80q is already defined at %s; join the two, or set MERGE_DOMAIN_CONFIG=true", name, d.tree)
		d.siblings = siblings{} // One error is enough.
	}
	d.tree = cmp.Or(d.tree, n.Source())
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
