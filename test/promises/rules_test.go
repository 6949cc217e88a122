package promises

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The words of a rule file. With no algorithm a limit is a fixed window that charges always.
const (
	tokenBucket, slidingCounter, slidingLog = "token_bucket", "sliding_counter", "sliding_log"
	fixedWindow, leakyBucket, noAlgorithm   = "fixed_window", "leaky_bucket", ""
	concurrency                             = "concurrency"

	allowed, always, unset = "allowed", "always", ""

	byUser, byPlan, byNothing, byBoth = "[user]", "[plan]", "[]", ""
)

var (
	algorithms = []string{tokenBucket, slidingCounter, slidingLog, fixedWindow, leakyBucket, noAlgorithm}
	users      = []string{"ann", "bob"}
)

// limit is an item of rate_limits. Limits of one name in several rules are equal, and count by user or by nothing.
type limit struct {
	name, algorithm, charge, countBy string
	amount, burst, cost              uint64 // the last two are left out if 0
	period, maxWait, cooldown, lease time.Duration
	shadow                           bool
}

// charging is the charge that applies. It is unset only where that means "allowed, but always for an own cost".
func (l limit) charging() string {
	switch l.algorithm {
	case slidingLog, leakyBucket:
		return allowed
	case noAlgorithm:
		return cmp.Or(l.charge, always)
	default:
		return l.charge
	}
}

// window returns the start of the aligned window that holds an instant.
func (l limit) window(at time.Time) time.Time {
	return at.Add(-time.Duration(at.UnixNano()) % l.period)
}

func (l limit) String() string {
	text := fmt.Sprintf("{name: %s, requests_per_unit: %d, unit: second, unit_multiplier: %.0f", l.name, l.amount, l.period.Seconds())
	if l.algorithm == concurrency {
		text = fmt.Sprintf("{name: %s, max: %d", l.name, l.amount)
	}
	return text + optional("lease", l.lease) + optional("algorithm", l.algorithm) + optional("charge", l.charge) + optional("count_by", l.countBy) +
		optional("burst", l.burst) + optional("cost", l.cost) + optional("max_wait", l.maxWait) +
		optional("cooldown", l.cooldown) + optional("shadow_mode", l.shadow) + "}"
}

func optional[T comparable](key string, value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return fmt.Sprintf(", %s: %v", key, value)
}

// rule limits the users of one plan.
type rule struct {
	plan                  string
	shareThreshold, quota bool
	failureMode           string
	limits                []limit
}

func (r rule) enforced() []limit {
	return slices.DeleteFunc(slices.Clone(r.limits), func(l limit) bool { return l.shadow })
}

// shares reports whether the limit has counters that are not one descriptor's alone.
func (r rule) shares(l limit) bool { return r.shareThreshold || l.countBy != byBoth }

// counter names the counter that an enforced limit keeps for a user.
func (r rule) counter(l limit, user string) string {
	plan := r.plan
	if l.countBy == byUser || l.countBy == byNothing {
		plan = "*"
	}
	if l.countBy == byPlan || l.countBy == byNothing || r.shareThreshold {
		user = "*"
	}
	return fmt.Sprintf("%s of %s/%s", l.name, plan, user)
}

type rules []rule

// of returns a descriptor's rule, which has no limits if there is none.
func (rs rules) of(who descriptor) rule {
	if i := slices.IndexFunc(rs, func(r rule) bool { return r.plan == who.plan }); i >= 0 {
		return rs[i]
	}
	return rule{}
}

func (rs rules) descriptors() (all []descriptor) {
	for _, r := range rs {
		for _, user := range users {
			all = append(all, descriptor{r.plan, user})
		}
	}
	return all
}

// withoutShadows returns a copy that may be edited.
func (rs rules) withoutShadows() rules {
	kept := slices.Clone(rs)
	for i, r := range kept {
		kept[i].limits = r.enforced()
	}
	return kept
}

// String gives the rule file. A rule with no limits is left out.
func (rs rules) String() string {
	var text strings.Builder
	text.WriteString("descriptors:\n")
	for _, r := range rs {
		if len(r.limits) == 0 {
			continue
		}
		fmt.Fprintf(&text, "- key: plan\n  value: %s\n  descriptors:\n  - key: user\n", r.plan)
		if r.shareThreshold {
			fmt.Fprintf(&text, "    values: [%s]\n    share_threshold: true\n", strings.Join(users, ", "))
		}
		if r.quota {
			text.WriteString("    quota_mode: true\n")
		}
		if r.failureMode != "" {
			fmt.Fprintf(&text, "    failure_mode: %s\n", r.failureMode)
		}
		text.WriteString("    rate_limits:\n")
		for _, l := range r.limits {
			fmt.Fprintf(&text, "    - %v\n", l)
		}
	}
	return text.String()
}
