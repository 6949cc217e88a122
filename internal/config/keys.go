package config

import (
	"slices"
	"strings"

	"envoy-rls/internal/config/spelling"
	"envoy-rls/internal/config/yamlfile"
)

// place is a kind of mapping in a rule file.
type place struct {
	where string // completes "it belongs"
	keys  []string
}

var (
	settingKeys = []string{"algorithm", "charge", "failure_mode", "headers", "body"}
	tuningKeys  = []string{"unit_multiplier", "burst", "max_wait", "cooldown", "forget_after", "lease", "time_zone", "cost", "notify_at", "retain"}
	limitKeys   = slices.Concat(
		[]string{"requests_per_unit", "unit", "max", "name", "replaces", "algorithm", "charge", "count_by"}, tuningKeys)

	inDomain     = place{"at the top level", append([]string{"domain", "descriptors", "limits", "attributes", "when"}, settingKeys...)}
	inDescriptor = place{"on a descriptor", []string{
		"key", "value", "values", "cidr", "regex", "table", "group", "rate_limit", "rate_limits", "descriptors", "exempt",
		"failure_mode", "shadow_mode", "quota_mode", "share_threshold", "detailed_metric", "value_to_metric", "metadata", "secret",
	}}
	inLimit    = place{"inside rate_limit", slices.Concat(limitKeys, []string{"unlimited"})}
	inListed   = place{keys: slices.Concat(limitKeys, []string{"shadow_mode"})} // an item of rate_limits
	inReplaces = place{keys: []string{"name"}}
)

// referenceKeys are those of envoyproxy/ratelimit, which accepts each of them anywhere and reads it only in its place.
var referenceKeys = []string{
	"domain", "descriptors", "key", "value", "rate_limit", "requests_per_unit", "unit", "unlimited", "name", "replaces",
	"shadow_mode", "quota_mode", "share_threshold", "detailed_metric", "value_to_metric", "metadata",
}

// read returns the mapping at n, having reported the keys that do not belong in it.
func (p place) read(n yamlfile.Node) *yamlfile.Map {
	m := n.Map()
	for _, field := range m.Fields {
		key := field.Name()
		if slices.Contains(p.keys, key) {
			continue
		}
		switch home := homeOf(key); {
		case slices.Contains(referenceKeys, key):
			field.Warnf("%s is ignored here; it belongs %s", key, home)
		case home != "":
			field.Errorf("%s does not go here; it belongs %s", key, home)
		default:
			p.reject(m, field)
		}
	}
	return m
}

// reject looks for what an unknown key was meant to be, here and then elsewhere.
func (p place) reject(m *yamlfile.Map, field yamlfile.Node) {
	key := field.Name()
	_, nearHere := spelling.Closest(key, p.keys)
	meant, nearElsewhere := spelling.Closest(key, slices.Concat(inDomain.keys, inDescriptor.keys, inLimit.keys))
	switch {
	case !nearHere && strings.Contains(strings.ToLower(key), "burst"):
		field.Errorf(`unknown key %.80q; did you mean "burst"? It belongs %s, with algorithm: token_bucket`, key, inLimit.where)
	case !nearHere && nearElsewhere:
		field.Errorf("unknown key %.80q; did you mean %q? It belongs %s", key, meant, homeOf(meant))
	default:
		m.Reject(field, p.keys)
	}
}

// homeOf says where a key belongs, or nothing if it is unknown.
func homeOf(key string) string {
	var homes []string
	for _, p := range []place{inDomain, inDescriptor, inLimit} {
		if slices.Contains(p.keys, key) {
			homes = append(homes, p.where)
		}
	}
	return strings.Join(homes, " or ")
}
