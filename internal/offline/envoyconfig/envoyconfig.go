// Package envoyconfig works out which descriptors Envoy can send to a rate limit service, under which domains, and what
// would keep it from doing so. It reads a bootstrap, an admin config dump, Istio's EnvoyFilters and Contour's HTTPProxies.
//
// Every format is brought to one form: a connection manager, in Envoy's own types, with its filters and routes. Each route
// is then followed through the filters, as a request would be. The package knows nothing of rules.
package envoyconfig

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/offline/envoyconfig/protoyaml"
	"envoy-rls/internal/offline/explain"
)

// Config is what some files, taken together, have Envoy send.
type Config struct {
	Filters     []*Filter
	Descriptors []*Descriptor
	Feeds       []*Feed
	Requests    [][]Send // for each route, all that one request can send

	Findings  yamlfile.Problems // what will not work as meant, whatever the rules are
	Unchecked []string          // what the files leave open, each a phrase that follows "not checked:"
}

// Filter is an HTTP, network or quota filter.
type Filter struct {
	Source  limits.Source
	Domain  Domain // unless a route has its own
	Routine bool   // a control plane adds it whether or not it has anything to send
}

// Domain is a domain's name, and where Envoy is given it. The name is empty if the files do not tell it.
type Domain struct {
	Name   string
	Source limits.Source
}

// Descriptor is an item of rate_limits or of a network filter's descriptors, or a quota filter's bucket ID.
type Descriptor struct {
	Source limits.Source
	Sends  []Send
	Unsent string // why no filter uses it, if there are no Sends

	// Shapes are the forms that it can take. The first has every entry, and the others lack some that Envoy may skip.
	// There are none if an action is of a kind that this package does not know.
	Shapes []explain.Shape
	// Headers maps the key of each entry whose value is a request header to that header, in lower case.
	Headers map[string]string

	// Mask has the prefix lengths of its masked_remote_address, if it has that action.
	Mask *Mask

	Bucket        bool // it is a bucket ID, whose entries have no order
	AfterResponse bool // apply_on_stream_done
	OwnCost       bool // hits_addend
	Refund        bool // is_negative_hits
	OwnLimit      bool // it can bring its limit with it, and then needs no rule
	Local         bool // Envoy's local rate limit filter has a use for it
}

// Mask is how many bits of an address Envoy keeps.
type Mask struct{ V4, V6 int }

// Send is a way in which a descriptor reaches the service.
type Send struct {
	Descriptor *Descriptor
	Filter     *Filter
	Domain     Domain
	Timeout    time.Duration // 0 for none, or if it is not known
}

// Read reads YAML or JSON files as one configuration, so a filter may be in one and its routes in another. It returns
// either the configuration, or the problems for which Envoy would have none.
func Read(files ...yamlfile.File) (*Config, yamlfile.Problems) {
	r := newReader()
	for _, file := range files {
		r.readFile(file)
	}
	if len(r.config.Findings.Errors()) > 0 {
		return nil, r.config.Findings
	}
	r.followManagers()
	r.followPatches()
	r.followHTTPProxies()
	r.followAuthorizations()
	r.reportDoubts()
	r.reportDisplaced()
	if len(files) > 0 && len(r.config.Filters) == 0 {
		r.reportNoFilter(files[0].Name)
		return nil, r.config.Findings
	}
	for _, p := range r.unreadable {
		r.unchecked("%s: %s", p.Source, p.Message)
	}
	slices.SortStableFunc(r.config.Descriptors, func(a, b *Descriptor) int {
		return cmp.Or(cmp.Compare(a.Source.File, b.Source.File), cmp.Compare(a.Source.Line, b.Source.Line))
	})
	return &r.config, nil
}

func (r *reader) reportNoFilter(file string) {
	r.add(r.unreadable...)
	if len(r.config.Findings.Errors()) == 0 {
		r.errorf(limits.Source{File: file}, "no rate limit filter (%s) is configured, so Envoy never asks; "+
			"if it is in another file, give that too, or give Envoy's /config_dump", httpFilterType)
	}
}

// reader gathers the parts of a configuration, and then connects them.
type reader struct {
	*protoyaml.Decoder
	parts
	mesh           mesh
	contour        contour
	authorizations authorizations

	config      Config
	said        map[yamlfile.Problem]bool
	filters     map[protoyaml.Node]*Filter
	descriptors map[protoyaml.Node]*Descriptor
	effects     map[protoyaml.Node]effects
	doubts      doubts
	displaced   []displacement
}

func newReader() *reader {
	r := &reader{
		said: map[yamlfile.Problem]bool{}, filters: map[protoyaml.Node]*Filter{},
		descriptors: map[protoyaml.Node]*Descriptor{}, effects: map[protoyaml.Node]effects{},
	}
	r.Decoder = newDecoder(func(p yamlfile.Problem) { r.add(p) })
	return r
}

func (r *reader) add(problems ...yamlfile.Problem) {
	for _, p := range problems {
		if !r.said[p] {
			r.said[p], r.config.Findings = true, append(r.config.Findings, p)
		}
	}
}

func (r *reader) errorf(at limits.Source, format string, args ...any) {
	r.add(problem(yamlfile.Error, at, format, args...))
}

func (r *reader) warnf(at limits.Source, format string, args ...any) {
	r.add(problem(yamlfile.Warning, at, format, args...))
}

func problem(severity yamlfile.Severity, at limits.Source, format string, args ...any) yamlfile.Problem {
	return yamlfile.Problem{Source: at, Severity: severity, Message: fmt.Sprintf(format, args...)}
}

func (r *reader) unchecked(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.config.Unchecked, text) {
		r.config.Unchecked = append(r.config.Unchecked, text)
	}
}
