package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
)

const maxMultiplier = uint64(limits.MaxPeriod / time.Second)

var longest = fmt.Sprintf("%d years", limits.MaxPeriod/limits.Year.Length())

// tuning is the keys of a limit that an overlay can also set. A zero field is not set.
type tuning struct {
	algorithm   algo.Algorithm
	charge      limits.Charge
	multiplier  uint64
	burst       uint64
	maxWait     *time.Duration
	cooldowns   *[]time.Duration
	forgetAfter time.Duration
	lease       time.Duration
	zone        *time.Location
	cost        *uint64
	notifyAt    *[]float64
	retain      *time.Duration
}

func (b *builder) readTuning(m *yamlfile.Map, algorithm algo.Algorithm) tuning {
	t := tuning{
		algorithm:   algorithm,
		charge:      yamlfile.Choice(m.Get("charge"), limits.Charges),
		multiplier:  m.Get("unit_multiplier").Uint(1, maxMultiplier),
		burst:       m.Get("burst").Uint(1, limits.MaxAmount),
		maxWait:     readWait(m.Get("max_wait")),
		cooldowns:   readCooldowns(m.Get("cooldown")),
		forgetAfter: readSpan(m.Get("forget_after")),
		lease:       readSpan(m.Get("lease")),
		zone:        b.zones.read(m.Get("time_zone")),
		retain:      readWait(m.Get("retain")),
	}
	if cost := m.Get("cost"); cost.Given() {
		t.cost = new(cost.Uint(0, limits.MaxAmount))
	}
	if shares := m.Get("notify_at"); shares.Given() {
		t.notifyAt = new(readShares(shares))
	}
	return t
}

// or returns t with the fields that it does not set taken from other.
func (t tuning) or(other tuning) tuning {
	return tuning{
		algorithm:   cmp.Or(t.algorithm, other.algorithm),
		charge:      cmp.Or(t.charge, other.charge),
		multiplier:  cmp.Or(t.multiplier, other.multiplier),
		burst:       cmp.Or(t.burst, other.burst),
		maxWait:     cmp.Or(t.maxWait, other.maxWait),
		cooldowns:   cmp.Or(t.cooldowns, other.cooldowns),
		forgetAfter: cmp.Or(t.forgetAfter, other.forgetAfter),
		lease:       cmp.Or(t.lease, other.lease),
		zone:        cmp.Or(t.zone, other.zone),
		cost:        cmp.Or(t.cost, other.cost),
		notifyAt:    cmp.Or(t.notifyAt, other.notifyAt),
		retain:      cmp.Or(t.retain, other.retain),
	}
}

// fitting returns t without what does not apply to the algorithm, or to the unit if there is one.
func (t tuning) fitting(algorithm algo.Algorithm, unit limits.Unit) tuning {
	traits := algorithm.Traits()
	if !traits.Burst {
		t.burst = 0
	}
	if !traits.Holds && !traits.Places {
		t.maxWait = nil
	}
	if traits.Holds {
		t.lease, t.notifyAt = 0, nil
	}
	if !traits.Calendar {
		t.retain = nil
	}
	if traits.Places {
		t.multiplier = 0
	}
	if !traits.Calendar || unit != 0 && !unit.OnCalendar() {
		t.zone = nil
	}
	if traits.NoDebt && t.charge == limits.ChargeAlways {
		t.charge = ""
	}
	return t
}

// check records an error for each key of m, from which t was read, that does not apply.
func (t tuning) check(m *yamlfile.Map, algorithm algo.Algorithm, unit limits.Unit) {
	misfit := func(key, what string, takes func(algo.Traits) bool) {
		others := slices.DeleteFunc(slices.Clone(algo.Rates), func(a algo.Algorithm) bool { return !takes(a.Traits()) })
		m.Get(key).Errorf("%s does not apply to %s; remove it, or set algorithm: %s",
			what, algorithm, strings.Join(yamlfile.Names(others), " or "))
	}
	fit := t.fitting(algorithm, unit)
	if fit.burst != t.burst {
		misfit("burst", "burst", func(t algo.Traits) bool { return t.Burst })
	}
	if fit.maxWait != t.maxWait {
		misfit("max_wait", "max_wait", func(t algo.Traits) bool { return t.Holds })
	}
	if fit.lease != t.lease {
		misfit("lease", "lease", func(t algo.Traits) bool { return !t.Holds })
	}
	if fit.notifyAt != t.notifyAt {
		misfit("notify_at", "notify_at", func(t algo.Traits) bool { return !t.Holds })
	}
	if fit.retain != t.retain {
		misfit("retain", "retain", func(t algo.Traits) bool { return t.Calendar })
	}
	if fit.multiplier != t.multiplier {
		misfit("unit_multiplier", "unit_multiplier", func(t algo.Traits) bool { return !t.Places })
	}
	if fit.charge != t.charge {
		misfit("charge", "charge: always", func(t algo.Traits) bool { return !t.NoDebt })
	}
	switch {
	case fit.zone == t.zone:
	case algorithm.Traits().Calendar:
		m.Get("time_zone").Errorf("time_zone needs a unit of day, week, month or year, not %s", unit)
	default:
		misfit("time_zone", "time_zone", func(t algo.Traits) bool { return t.Calendar })
	}
}

func (t tuning) applyTo(l *limits.Limit) {
	l.Algorithm, l.Charge, l.Multiplier, l.Burst = t.algorithm, t.charge, uint32(t.multiplier), t.burst
	l.MaxWait, l.Lease, l.Zone, l.Cost = valueOr(t.maxWait, 0), t.lease, t.zone, valueOr(t.cost, 1)
	cooldowns := valueOr(t.cooldowns, nil)
	if len(cooldowns) > 0 {
		l.Cooldown = cooldowns[0]
	}
	if len(cooldowns) > 1 {
		l.Escalation = &limits.Escalation{Later: cooldowns[1:], ForgetAfter: cmp.Or(t.forgetAfter, limits.DefaultForgetAfter)}
	}
	l.NotifyAt, l.Retain = valueOr(t.notifyAt, nil), valueOr(t.retain, 0)
}

func valueOr[T any](value *T, unset T) T { return *cmp.Or(value, &unset) }

func (t tuning) requireMaxWait(m *yamlfile.Map, algorithm algo.Algorithm) {
	if algorithm.Traits().Holds && t.maxWait == nil && m.Lacks("max_wait") {
		m.Errorf("%s needs max_wait, the longest that a request may be held, such as 500ms", algorithm)
	}
}

func readWait(n yamlfile.Node) *time.Duration {
	if !n.Given() {
		return nil
	}
	wait := n.Duration()
	if wait > limits.MaxPeriod {
		n.Errorf("%s is longer than %s", n.Name(), longest)
	}
	return &wait
}

// readSpan reads a duration that makes no sense at 0.
func readSpan(n yamlfile.Node) time.Duration {
	if span, err := time.ParseDuration(n.Text()); err == nil && span < time.Millisecond {
		n.Errorf("%s must be at least 1ms", n.Name())
		return 0
	}
	return valueOr(readWait(n), 0)
}

func readCooldowns(n yamlfile.Node) *[]time.Duration {
	if !n.IsList() {
		if wait := readWait(n); wait != nil {
			return &[]time.Duration{*wait}
		}
		return nil
	}
	var list []time.Duration
	for _, item := range n.List() {
		list = append(list, readSpan(item))
	}
	if len(list) == 0 || len(list) > limits.MaxCooldowns {
		n.Errorf("a list of cooldowns takes 1 to %d durations, such as [1m, 10m, 24h]", limits.MaxCooldowns)
	}
	return &list
}

// readDefaultAlgorithm reads the algorithm for many limits.
func readDefaultAlgorithm(n yamlfile.Node) algo.Algorithm {
	if a, ok := limits.Choose(n.Text(), algo.All); ok && a.Traits().Places {
		n.Errorf("%s cannot be a default, since it takes max in place of a rate; name it inside rate_limit", a)
		return 0
	}
	return yamlfile.Choice(n, algo.Rates)
}

// zones holds each time zone once, however many limits name it.
type zones map[string]*time.Location

func (z zones) read(n yamlfile.Node) *time.Location {
	name := n.Text()
	if name == "" || z[name] != nil {
		return z[name]
	}
	if strings.EqualFold(name, "Local") || name == "localtime" {
		n.Errorf("time_zone %s could differ between replicas; name the zone, such as UTC or Europe/Berlin", name)
		return nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		n.Errorf("unknown time_zone %.80q; write an IANA name in its own letter case, such as UTC or Europe/Berlin", name)
		return nil
	}
	z[name] = zone
	return zone
}
