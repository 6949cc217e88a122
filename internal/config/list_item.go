package config

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/policy"
)

var (
	// matchKeys say which requests an item takes, and countKeys how it counts them.
	matchKeys = []string{"name", "when", "unless"}
	countKeys = []string{
		"per", "rate", "in_flight", "charge_on", "cost", "estimate", "algorithm", "burst", "time_zone", "cooldown", "forget_after",
		"shadow_mode", "failure_mode", "max_wait", "lease", "retain", "notify_at",
	}
	itemKeys = slices.Concat(matchKeys, countKeys, []string{"exempt"})

	// itemFixes are for keys that people bring from trees and from other limiters.
	itemFixes = map[string]string{
		"requests_per_unit": "write rate: 100/minute", "unit": "write rate: 100/minute", "unit_multiplier": "write rate: 5/15m",
		"rate_limit": "write rate: 100/minute", "limit": "write rate: 100/minute", "window": "write rate: 5/15m",
		"unlimited": "write rate: unlimited", "max": "write in_flight: 10", "concurrency": "write in_flight: 10",
		"key": "write per: ATTRIBUTE", "count_by": "write per: ATTRIBUTE", "by": "write per: ATTRIBUTE",
		"match": "write when: {ATTRIBUTE: VALUE}", "value": "write when: {ATTRIBUTE: VALUE}",
		"shadow": "write shadow_mode: true", "charge": "a refused request is never charged; see also charge_on",
		"replaces": "give both items one name, and put the one that wins first",
	}
)

func (b *builder) readItem(n yamlfile.Node, s listScope) *policy.Item {
	m := n.Map()
	s.checkItemKeys(m)
	item := &policy.Item{
		Name: readItemName(m.Require("name")), When: s.readConditions(m.Get("when")), Unless: s.readConditions(m.Get("unless")),
		Settings: s.settings, Source: n.Source(),
	}
	item.Settings.FailureMode = cmp.Or(yamlfile.Choice(m.Get("failure_mode"), limits.FailureModes), s.settings.FailureMode)
	if m.Get("exempt").Bool() {
		refuseKeys(m, "an exempt item counts nothing", countKeys)
		if len(m.Fields) == 2 && item.Name != "" {
			m.Warnf("this item has no when, so it exempts every request from the limits of this file")
		}
		return item
	}
	item.Per = s.readPer(m.Get("per"))
	item.Limit = b.readItemLimit(m)
	item.Charging = readCharging(m, item.Limit)
	return item
}

func (s listScope) checkItemKeys(m *yamlfile.Map) {
	for _, field := range m.Fields {
		switch key := field.Name(); {
		case slices.Contains(itemKeys, key):
		case s.attributes[key] != nil && (key != "key" || field.IsMap()):
			field.Errorf("%s is an attribute; to match on it write when: {%[1]s: ...}", key)
		case itemFixes[key] != "":
			field.Errorf("an item of limits has no key %q; %s", key, itemFixes[key])
		default:
			m.Reject(field, itemKeys)
		}
	}
}

func refuseKeys(m *yamlfile.Map, why string, keys []string) {
	for _, key := range keys {
		if n := m.Get(key); n.Given() {
			n.Errorf("%s; remove %s", why, key)
		}
	}
}

func readItemName(n yamlfile.Node) string {
	name := n.Text()
	if err := table.CheckText(name); err != nil && name != "" {
		n.Errorf("the name %.80q %v", name, err)
	}
	return name
}

func (s listScope) readPer(n yamlfile.Node) (names []string) {
	if !n.Written() {
		return nil
	}
	for _, item := range oneOrMore(n) {
		_, isUnit := unitNamed(item.Text())
		switch name := item.Text(); {
		case item.IsMap() || item.IsList():
		case s.attributes[name] == nil && isUnit:
			item.Errorf("per names who is counted, such as per: address; the period goes in rate, as in rate: 100/%s", name)
		case strings.Contains(name, ","):
			item.Errorf("write several attributes as a list: per: [%.80s]", name)
		case slices.Contains(names, name):
			item.Errorf("per names %.80q twice", name)
		case s.attribute(item, name) != nil:
			names = append(names, name)
		}
	}
	return names
}

func (b *builder) readItemLimit(m *yamlfile.Map) *limits.Limit {
	l := &limits.Limit{Shadow: m.Get("shadow_mode").Bool(), Cost: 1, Source: m.Source()}
	rate, inFlight := m.Get("rate"), m.Get("in_flight")
	var algorithm algo.Algorithm
	switch {
	case rate.Given() && inFlight.Given():
		inFlight.Errorf("an item has either rate or in_flight; make it two items, with different names")
		return l
	case inFlight.Given():
		refuseKeys(m, "in_flight counts each request once, while it runs", []string{"algorithm", "charge_on", "cost", "estimate"})
		algorithm, l.Amount = algo.Concurrency, inFlight.Uint(0, algo.Concurrency.Traits().MaxAmount)
	case !rate.Given():
		if m.Lacks("rate") && m.Lacks("in_flight") && m.Lacks("exempt") && !hasForeignKey(m) || m.Get("exempt").Given() {
			m.Errorf("this item needs one of rate: 100/minute, in_flight: 10 and exempt: true")
		}
		return l
	case strings.EqualFold(rate.Text(), "unlimited"):
		refuseKeys(m, "an unlimited item counts nothing", slices.DeleteFunc(slices.Clone(countKeys), func(key string) bool {
			return key == "rate" || key == "per" || key == "shadow_mode"
		}))
		l.Unlimited = true
		return l
	default:
		l.Rate = readItemRate(rate)
		algorithm = itemAlgorithm(m, l.Unit)
		if l.Unit == 0 || algorithm == 0 {
			return l
		}
	}
	t := b.readItemTuning(m, algorithm)
	t.check(m, algorithm, l.Unit)
	t.requireMaxWait(m, algorithm)
	if t.forgetAfter > 0 && !m.Get("cooldown").IsList() {
		m.Get("forget_after").Errorf("forget_after needs a list of cooldowns, such as cooldown: [1m, 10m, 24h]")
	}
	if algorithm.Traits().Calendar && l.Unit.OnCalendar() {
		t.zone = cmp.Or(t.zone, time.UTC)
	}
	t.charge, t.multiplier = limits.ChargeAllowed, uint64(l.Multiplier)
	t.applyTo(l)
	if most := algorithm.Traits().MaxAmount; l.Amount > most {
		rate.Errorf("%s counts at most %d in a period; for %d leave algorithm out", algorithm, most, l.Amount)
	}
	return l
}

func hasForeignKey(m *yamlfile.Map) bool {
	return slices.ContainsFunc(m.Fields, func(field yamlfile.Node) bool { return itemFixes[field.Name()] != "" })
}

// readItemTuning leaves out the keys that an item lacks or reads in its own way.
func (b *builder) readItemTuning(m *yamlfile.Map, algorithm algo.Algorithm) tuning {
	common := *m
	common.Fields = slices.DeleteFunc(slices.Clone(m.Fields), func(field yamlfile.Node) bool {
		return field.Name() == "cost" || !slices.Contains(countKeys, field.Name())
	})
	return b.readTuning(&common, algorithm)
}

func itemAlgorithm(m *yamlfile.Map, unit limits.Unit) algo.Algorithm {
	switch {
	case m.Get("algorithm").Given():
		return yamlfile.Choice(m.Get("algorithm"), algo.Rates)
	case m.Get("burst").Given():
		return algo.TokenBucket
	case m.Get("max_wait").Given():
		return algo.LeakyBucket
	case unit.OnCalendar():
		return algo.FixedWindow
	default:
		return algo.SlidingCounter
	}
}

var itemRate = regexp.MustCompile(`^(\d+|\d{1,3}(?:[_,]\d{3})+)\s*(?:/|\sper\s)\s*(\d*)\s*([a-zA-Z]+)$`)

var shortUnits = map[string]limits.Unit{
	"s": limits.Second, "sec": limits.Second, "m": limits.Minute, "min": limits.Minute, "h": limits.Hour, "d": limits.Day, "w": limits.Week,
}

// unitNamed takes "minute", "Minutes", "min" and "m", but not "M", which could be a month.
func unitNamed(text string) (limits.Unit, bool) {
	if unit, ok := shortUnits[text]; ok {
		return unit, true
	}
	return limits.Choose(strings.TrimSuffix(strings.ToLower(text), "s"), limits.Units)
}

// readItemRate returns a rate without a unit after an error.
func readItemRate(n yamlfile.Node) limits.Rate {
	parts := itemRate.FindStringSubmatch(strings.TrimSpace(n.Text()))
	if parts == nil {
		if !n.IsMap() && !n.IsList() {
			n.Errorf("rate %.80q is no whole number in a period; write it as 100/minute, 5/15m or unlimited", n.Text())
		}
		return limits.Rate{}
	}
	amount, badAmount := strconv.ParseUint(strings.NewReplacer("_", "", ",", "").Replace(parts[1]), 10, 64)
	count, badCount := strconv.ParseUint(cmp.Or(parts[2], "1"), 10, 32)
	unit, known := unitNamed(parts[3])
	switch {
	case !known:
		n.Errorf("rate %.80q has an unknown unit; expected one of %s", n.Text(), strings.Join(yamlfile.Names(limits.Units), ", "))
	case badAmount != nil || amount > limits.MaxAmount:
		n.Errorf("a rate's amount is at most %d; write that, or unlimited", limits.MaxAmount)
	case badCount != nil || count == 0 || count > uint64(limits.MaxPeriod/unit.Length()):
		n.Errorf("a rate's period is from 1 second to %s", longest)
	case count == 1:
		return limits.Rate{Amount: amount, Unit: unit}
	default:
		return limits.Rate{Amount: amount, Unit: unit, Multiplier: uint32(count)}
	}
	return limits.Rate{}
}
