package config

import (
	"cmp"
	"slices"
	"time"

	"envoy-rls/internal/config/spelling"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
)

func (b *builder) readLimit(m *yamlfile.Map, s scope) *limits.Limit {
	l := &limits.Limit{Name: m.Get("name").Text(), Unlimited: m.Get("unlimited").Bool(), Cost: 1, Source: m.Source()}
	l.Replaces = readReplaces(m.Get("replaces"), l.Name)
	if l.Unlimited {
		checkUnlimited(m)
		return l
	}

	named := yamlfile.Choice(m.Get("algorithm"), algo.All)
	misspelt := m.Get("algorithm").Given() && named == 0
	switch {
	case named.Traits().Places:
		l.Amount = readMax(m)
	case !m.Get("max").Written():
		l.Rate = readRate(m)
	case !misspelt:
		m.Get("max").Errorf("max applies only to algorithm: %s; for a rate write requests_per_unit and unit", algo.Concurrency)
	}
	l.CountBy = readCountBy(m.Get("count_by"), s.keys)

	own, added := b.readTuning(m, named), s.overlay.tuning(l.Unit)
	if misspelt {
		return l // What applies to it is unknown.
	}
	if b.options.CalendarMonths && l.Unit == limits.Month {
		added.zone = cmp.Or(added.zone, time.UTC)
	}
	algorithm := cmp.Or(own.algorithm, added.algorithm, s.settings.Algorithm, algo.Default)
	own.check(m, algorithm, l.Unit)
	all := own.or(added.fitting(algorithm, l.Unit))
	all.requireMaxWait(m, algorithm)
	all.applyTo(l)
	checkBounds(m, l, algorithm)
	if own.forgetAfter > 0 && l.Escalation == nil && !m.Get("cooldown").IsList() {
		m.Get("forget_after").Errorf("forget_after needs a list of cooldowns, such as cooldown: [1m, 10m, 24h]")
	}
	return l
}

func readRate(m *yamlfile.Map) limits.Rate {
	rate := limits.Rate{Unit: yamlfile.Choice(m.Require("unit"), limits.Units), Amount: m.Get("requests_per_unit").Uint(0, limits.MaxAmount)}
	if m.Lacks("requests_per_unit") {
		m.Warnf("this limit has no requests_per_unit, so it is 0 and refuses every call")
	}
	return rate
}

func readMax(m *yamlfile.Map) uint64 {
	for _, key := range []string{"requests_per_unit", "unit"} {
		if n := m.Get(key); n.Given() {
			n.Errorf("%s does not apply to %s, which takes max: the most requests in flight", key, algo.Concurrency)
		}
	}
	return m.Require("max").Uint(0, algo.Concurrency.Traits().MaxAmount)
}

// checkBounds checks a limit as it is with the overlay applied.
func checkBounds(m *yamlfile.Map, l *limits.Limit, algorithm algo.Algorithm) {
	if most := algorithm.Traits().MaxAmount; l.Amount > most {
		m.Get("requests_per_unit").Errorf("%s counts at most %d in a period; for %d use %s",
			algorithm, most, l.Amount, algo.SlidingCounter)
	}
	if l.Unit != 0 && uint64(l.Multiplier) > uint64(limits.MaxPeriod/l.Unit.Length()) {
		m.Get("unit_multiplier").Errorf("%d %ss is longer than the longest period, %s", l.Multiplier, l.Unit, longest)
	}
}

// checkUnlimited lets pass, with a warning, only what envoyproxy/ratelimit lets pass.
func checkUnlimited(m *yamlfile.Map) {
	for _, field := range m.Fields {
		key := field.Name()
		if key == "name" || key == "replaces" || !field.Given() || !slices.Contains(limitKeys, key) {
			continue
		}
		tolerated := key == "requests_per_unit"
		if key == "unit" {
			_, valid := limits.Choose(field.Text(), limits.Units)
			tolerated = !valid
		}
		if tolerated {
			field.Warnf("%s is ignored, because the limit is unlimited", key)
		} else {
			field.Errorf("an unlimited limit takes no %s; remove one or the other", key)
		}
	}
}

func readReplaces(list yamlfile.Node, own string) []string {
	var names []string
	for _, item := range list.List() {
		if !item.IsMap() {
			item.Errorf(`write each item of replaces as "- name: NAME"`)
			continue
		}
		name := inReplaces.read(item).Require("name").Text()
		if name != "" && name == own {
			item.Errorf("limit %.80q cannot replace itself", own)
		}
		names = append(names, name)
	}
	return names
}

// readCountBy returns nil if the key is left out, and an empty list, for one counter in all, if it is [].
func readCountBy(list yamlfile.Node, path []string) []string {
	if !list.Given() {
		return nil
	}
	keys := []string{}
	for _, item := range list.List() {
		switch key := item.Text(); {
		case !slices.Contains(path, key):
			item.Errorf("count_by names %.80q, which is not the key of this descriptor or of one above it; %.200s",
				key, spelling.Hint(key, path))
		case slices.Contains(keys, key):
			item.Errorf("count_by names %.80q twice", key)
		default:
			keys = append(keys, key)
		}
	}
	return keys
}
