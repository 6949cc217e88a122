// Package envoyconfig works out which descriptors Envoy can send to a rate limit service, and under which domains,
// from a bootstrap, an admin config dump or Istio's EnvoyFilters.
//
// It reads the few fields that it needs by name, as YAML. Envoy's protobuf types would cost more to link than the rest
// of the program, would lose line numbers, and would reject every extension that was left out. It knows nothing of rules.
package envoyconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"envoy-rls/internal/explain"
	"envoy-rls/internal/limits"
)

// Config is what some files, taken together, have Envoy send.
type Config struct {
	Filters     []*Filter
	Descriptors []*Descriptor
}

// Filter is an HTTP or network rate limit filter.
type Filter struct {
	Source  limits.Source
	Domain  Domain        // unless a route has its own
	Timeout time.Duration // 0 for none
}

// Domain is a domain's name, and where Envoy is given it.
type Domain struct {
	Name   string
	Source limits.Source
}

// Descriptor is an item of rate_limits, or of a network filter's descriptors.
type Descriptor struct {
	Source limits.Source
	Sends  []Send // none if no filter uses it

	// Shapes are the forms that it can take. The first has every entry, and the others lack some that Envoy may skip.
	// There are none if an action is of a kind that this package does not know.
	Shapes []explain.Shape

	OwnLimit bool // it can bring its limit with it, and then needs no rule
	Local    bool // Envoy's local rate limit filter has a use for it
}

// Send is a way in which a descriptor reaches the service.
type Send struct {
	Filter *Filter
	Domain Domain
}

// File is a YAML or JSON file of one or more documents.
type File struct {
	Name string
	Data []byte
}

// Read reads files as one configuration, so a filter may be in one and its routes in another.
func Read(files ...File) (*Config, error) {
	r := &reader{descriptors: map[*yaml.Node]*Descriptor{}, filters: map[*yaml.Node]*Filter{}}
	for _, file := range files {
		for decoder := yaml.NewDecoder(bytes.NewReader(file.Data)); ; {
			var document yaml.Node
			if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", file.Name, err)
			}
			r.discover(node{&document, file.Name}, scope{})
		}
	}
	r.connect()
	return &r.config, errors.Join(r.errs...)
}

// reader gathers the parts of a configuration, and then connects them.
type reader struct {
	managers     []node       // HTTP connection managers that name their routes
	routeConfigs []node       // outside any manager
	looseFilters []httpFilter // outside any such manager: from Istio's patches, or discovered by name
	patches      []patch      // of virtual hosts and routes
	localKeys    [][]string   // of the local rate limit filter's descriptors

	config      Config
	filters     map[*yaml.Node]*Filter
	descriptors map[*yaml.Node]*Descriptor
	errs        []error
}

func (d *Descriptor) sendBy(send Send) {
	if !slices.Contains(d.Sends, send) {
		d.Sends = append(d.Sends, send)
	}
}
