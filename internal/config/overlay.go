package config

import (
	"slices"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
)

// overlay sets keys on rules from outside them, for sources that cannot carry those keys. Later entries win.
type overlay []*overlayEntry

type overlayEntry struct {
	domains  limits.Wildcard
	unit     limits.Unit     // zero for all
	settings limits.Settings // zero if there is a unit
	tuning   tuning
	secrets  []keySecrecy
}

// keySecrecy says whether the values of some descriptors' keys are secret.
type keySecrecy struct {
	keys    limits.Wildcard
	secrecy limits.Secrecy
}

var overlayKeys = slices.Concat([]string{"domain", "unit", "secret"}, settingKeys, tuningKeys)

func (b *builder) readOverlay(path string) overlay {
	if path == "" {
		return nil
	}
	file, ok := readFile(&b.Reader, path)
	if !ok {
		return nil
	}
	var entries overlay
	for _, document := range b.Documents(file) {
		m := document.Map()
		m.Allow("overlay")
		for _, item := range m.Require("overlay").List() {
			entries = append(entries, b.readOverlayEntry(item.Map()))
		}
	}
	return entries
}

func (b *builder) readOverlayEntry(m *yamlfile.Map) *overlayEntry {
	m.Allow(overlayKeys...)
	e := &overlayEntry{
		domains: limits.Wildcard(m.Require("domain").Text()),
		unit:    yamlfile.Choice(m.Get("unit"), limits.Units),
		tuning:  b.readTuning(m, readDefaultAlgorithm(m.Get("algorithm"))),
	}
	if algorithm := e.tuning.algorithm; algorithm != 0 {
		e.tuning.check(m, algorithm, e.unit)
		e.tuning.requireMaxWait(m, algorithm)
	}
	if e.unit == 0 {
		e.settings = readSettings(m)
		for _, field := range m.Get("secret").Map().Fields {
			e.secrets = append(e.secrets, keySecrecy{limits.Wildcard(field.Name()), limits.SecrecyOf(field.Bool())})
		}
		return e
	}
	for _, key := range append([]string{"secret"}, settingKeys...) {
		if n := m.Get(key); n.Given() && !slices.Contains(limitKeys, key) {
			n.Errorf("%s is for a whole domain; move it to an entry without unit", key)
		}
	}
	return e
}

func (o overlay) selecting(domain string) (selected overlay) {
	for _, e := range o {
		if e.domains.Matches(domain) {
			selected = append(selected, e)
		}
	}
	return selected
}

func (o overlay) settings() (s limits.Settings) {
	for _, e := range o {
		s = e.settings.Or(s)
	}
	return s
}

func (o overlay) tuning(unit limits.Unit) (t tuning) {
	for _, e := range o {
		if e.unit == 0 || e.unit == unit {
			t = e.tuning.or(t)
		}
	}
	return t
}

func (o overlay) secrecy(key string) (s limits.Secrecy) {
	for _, e := range o {
		for _, said := range e.secrets {
			if said.keys.Matches(key) {
				s = said.secrecy
			}
		}
	}
	return s
}
