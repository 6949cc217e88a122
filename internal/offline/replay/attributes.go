package replay

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fastjson"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// builtInFields are the fields that may hold a built-in attribute, best first. The first is Istio's.
var builtInFields = map[policy.Kind][]string{
	policy.Method:  {"method", ":method"},
	policy.Host:    {"authority", ":authority", "host"},
	policy.Path:    {"path", "x-envoy-origin-path", ":path"},
	policy.Address: {"downstream_remote_address", "remote_address", "address", "x_forwarded_for"},
	policy.Route:   {"route_name", "route"},
	policy.Peer:    {"downstream_peer_uri_san", "peer"},
	policy.Model:   {"model"},
}

// attributeReader makes a request to a `limits:` list from a line, by the usual names of its fields.
type attributeReader struct {
	given    []boundTemplate // by --descriptor
	found    []*foundAttribute
	costs    sources // of a cost from a response header
	reserves bool
	byTokens bool
	entries  []limits.Entry
	status   sources
	sent     sources
	used     [3]sources // input, output and cached tokens
}

type foundAttribute struct {
	*policy.Attribute
	sources
}

// sources are the fields that may hold something.
type sources []*field

func sourcesNamed(names ...string) (s sources) {
	for _, name := range slices.Compact(names) {
		s = append(s, &field{name: name})
	}
	return s
}

// read returns the first value that the line has, or nil.
func (s sources) read(line *fastjson.Value) []byte {
	for _, f := range s {
		if f.read(line); f.value != nil {
			return f.value
		}
	}
	return nil
}

func (s sources) amount(line *fastjson.Value) (uint64, bool) {
	n, ok := parseAmount(s.read(line))
	return uint64(n), ok
}

func (s sources) present() bool {
	return slices.ContainsFunc(s, func(f *field) bool { return f.present })
}

// listsOf returns the lists that the domain has under the rules and under the baseline. Without a domain it takes the only
// one that there is, if that has a list.
func (o Options) listsOf() (domain string, lists []*policy.List) {
	domain = o.Format.Domain
	if all := o.Rules.Rules.Domains; domain == "" && len(all) == 1 {
		domain = all[0].Name
	}
	d := o.Rules.Rules.Domain(domain)
	isRequest := func(t Template) bool { return d.FormOf(&limits.Descriptor{Entries: t.entries}) != limits.Ordered }
	if policy.Of(d) == nil || len(o.Format.Descriptors) > 0 && !slices.ContainsFunc(o.Format.Descriptors, isRequest) && len(d.Rules) > 0 {
		return domain, nil
	}
	lists = append(lists, policy.Of(d))
	if o.Baseline != nil && policy.Of(o.Baseline.Rules.Domain(domain)) != nil {
		lists = append(lists, policy.Of(o.Baseline.Rules.Domain(domain)))
	}
	return domain, lists
}

// readAttributes has the parser make a request of each line. Templates that name only attributes become part of it.
func (p *parser) readAttributes(domain *limits.Domain, lists []*policy.List) {
	r := &attributeReader{
		status: sourcesNamed("response_code", "status"), sent: sourcesNamed("bytes_received"),
		used: [...]sources{sourcesNamed("input_tokens"), sourcesNamed("output_tokens"), sourcesNamed("cached_tokens")},
	}
	p.domain, p.attributes = domain.Name, r
	named := map[string]bool{}
	p.templates = slices.DeleteFunc(p.templates, func(t boundTemplate) bool {
		if domain.FormOf(&limits.Descriptor{Entries: t.filled}) == limits.Ordered {
			return false
		}
		for i, e := range t.entries { // One by one, since a request may lack any of them.
			t.entries[i].address = e.key == policy.Address.String()
			r.given, named[e.key] = append(r.given, boundTemplate{t.entries[i : i+1], t.filled[i : i+1]}), true
		}
		return true
	})
	for _, list := range lists {
		for _, a := range list.Needs() {
			if !named[a.Name] {
				r.found, named[a.Name] = append(r.found, &foundAttribute{a, sourcesNamed(fieldNames(a)...)}), true
			}
		}
		for _, item := range list.Items {
			r.noteCost(item)
		}
	}
}

func fieldNames(a *policy.Attribute) []string {
	switch a.Kind {
	case policy.Header:
		return []string{a.Field, strings.ReplaceAll(a.Field, "-", "_"), fieldOf("REQ", a.Field), a.Name}
	case policy.Query:
		return builtInFields[policy.Path]
	case policy.Claim, policy.Metadata:
		return []string{a.Name}
	default:
		return builtInFields[a.Kind]
	}
}

func (r *attributeReader) noteCost(item *policy.Item) {
	cost := &item.Charging.Cost
	r.reserves, r.byTokens = r.reserves || item.Reserves(), r.byTokens || cost.Kind == policy.TokenCost
	if cost.Kind == policy.HeaderCost && !slices.ContainsFunc(r.costs, func(f *field) bool { return f.name == cost.Header }) {
		r.costs = append(r.costs, sourcesNamed(cost.Header, strings.ReplaceAll(cost.Header, "-", "_"))...)
	}
}

// request returns the line's attributes, which are good until the next line.
func (r *attributeReader) request(line *fastjson.Value) limits.Descriptor {
	r.entries = r.entries[:0]
	for _, t := range r.given {
		if t.fill() {
			r.entries = append(r.entries, t.filled...)
		}
	}
	for _, a := range r.found {
		key := a.Name
		if a.Kind == policy.Query { // The list cuts it from the path.
			key = policy.Path.String()
		}
		value := a.read(line)
		switch {
		case value == nil:
		case a.Kind == policy.Address:
			r.entries = append(r.entries, limits.Entry{Key: key, Value: clientAddress(string(value))})
		default:
			r.entries = append(r.entries, limits.Entry{Key: key, Value: string(value)})
		}
	}
	if r.byTokens {
		if n, ok := r.sent.amount(line); ok {
			r.entries = append(r.entries, limits.Entry{Key: policy.BodyBytesKey, Value: strconv.FormatUint(n, 10)})
		}
	}
	return limits.Descriptor{Form: limits.Request, Entries: r.entries}
}

// response returns how the line's request ended.
func (r *attributeReader) response(line *fastjson.Value) *policy.Response {
	var response policy.Response
	status, _ := r.status.amount(line)
	response.Status = int(status)
	if cost, ok := r.costs.amount(line); ok {
		response.HeaderCost = &cost
	}
	if !r.byTokens {
		return &response
	}
	sent, known := r.sent.amount(line)
	response.Sent, response.NoBody = sent, known && sent == 0
	input, hasInput := r.used[0].amount(line)
	output, hasOutput := r.used[1].amount(line)
	if hasInput || hasOutput {
		cached, _ := r.used[2].amount(line)
		response.Usage = &policy.Tokens{Input: input, Output: output, Cached: cached}
	}
	return &response
}

// lacking returns the attributes for which no line had a field.
func (r *attributeReader) lacking() []*foundAttribute {
	return slices.DeleteFunc(slices.Clone(r.found), (*foundAttribute).present)
}

func (r *attributeReader) notes() (notes []string) {
	for _, a := range r.lacking() {
		notes = append(notes, fmt.Sprintf("no line has the field %q, so every request lacks the attribute %s; name its field with --descriptor '%[2]s={FIELD}'",
			a.sources[0].name, a.Name))
	}
	if r.reserves && !r.status.present() {
		notes = append(notes, `no line has the field "response_code", so every request counts, whatever charge_on says`)
	}
	if len(r.costs) > 0 && !r.costs.present() {
		notes = append(notes, fmt.Sprintf("no line has the field %q, so the estimate was charged", r.costs[0].name))
	}
	if r.byTokens && !r.used[0].present() && !r.used[1].present() {
		notes = append(notes, `no line has the fields "input_tokens" and "output_tokens", so the estimate was charged`)
	}
	return notes
}
