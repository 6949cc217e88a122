package config

import (
	"cmp"
	"fmt"
	"strings"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
)

// Dump lists the limits, one a line. Each line starts as in envoyproxy/ratelimit's /rlconfig, and goes on with the
// keys in which the limit differs from one of theirs.
func Dump(rules *limits.RuleSet) string {
	var out strings.Builder
	for _, d := range rules.Domains {
		dumpRules(&out, desc.Printable(d.Name), d.Rules)
		if d.List != nil {
			dumpRules(&out, desc.Printable(d.Name), d.List.Rules())
		}
	}
	return out.String()
}

func dumpRules(out *strings.Builder, parent string, rules []*limits.Rule) {
	for _, r := range rules {
		path := parent + "." + desc.Printable(dumpedSelector(r))
		if r.Exempt {
			fmt.Fprintf(out, "%s: exempt: true\n", path)
		}
		for _, l := range r.Limits {
			fmt.Fprintf(out, "%s: unit=%s requests_per_unit=%d, shadow_mode: %t, quota_mode: %t",
				path, cmp.Or(strings.ToUpper(l.Unit.String()), "UNKNOWN"), l.Amount, l.Shadow, l.Quota)
			dumpNewKeys(out, l)
			out.WriteByte('\n')
		}
		dumpRules(out, path, r.Children)
	}
}

func dumpedSelector(r *limits.Rule) string {
	switch {
	case r.Listed:
		return r.Key + " " + r.Path
	case r.Bare():
		return r.Key
	case len(r.Values) == 1:
		return r.Key + "_" + r.Shown(r.Values[0])
	default:
		return r.Selector()
	}
}

func dumpNewKeys(out *strings.Builder, l *limits.Limit) {
	if l.Unlimited {
		return
	}
	charge := l.Charge
	if charge == limits.ChargeMixed {
		charge = "" // It is the default, for which there is no word to write.
	}
	for _, key := range []struct {
		name, value string
		shown       bool
	}{
		{"name", desc.Printable(l.Name), len(l.Rule.Limits) > 1},
		{"algorithm", l.Algorithm.String(), l.Algorithm != algo.Default || charge != limits.ChargeAlways},
		{"charge", charge.String(), charge != "" && (l.Algorithm != algo.Default || charge != limits.ChargeAlways)},
		{"unit_multiplier", fmt.Sprint(l.Multiplier), l.Multiplier > 1},
		{"burst", fmt.Sprint(l.Burst), l.Burst > 0},
		{"max_wait", l.MaxWait.String(), l.MaxWait > 0},
		{"cooldown", l.Cooldowns(), l.Cooldown > 0},
		{"forget_after", l.ForgetAfter().String(), l.Escalation != nil},
		{"lease", l.Lease.String(), l.Lease != limits.DefaultLease},
		{"time_zone", l.Zone.String(), l.Zone != nil},
		{"cost", fmt.Sprint(l.Cost), l.Cost != 1},
		{"retain", l.Retain.String(), l.Retain > 0},
		{"notify_at", fmt.Sprint(l.NotifyAt), l.NotifyAt != nil},
		{"count_by", desc.Printable("[" + strings.Join(l.CountBy, " ") + "]"), l.CountBy != nil},
		{"failure_mode", l.Rule.Settings.FailureMode.String(), l.Rule.Settings.FailureMode != limits.FailError},
	} {
		if key.shown {
			fmt.Fprintf(out, ", %s: %s", key.name, key.value)
		}
	}
}
