//go:build differential

package differential

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const domain = "shop"

// A limit's name starts with its modes, so that they can be read from a status.
const (
	quotaPrefix  = "quota-"
	shadowPrefix = "shadow-"
)

// No key or value holds "_", which the reference takes for a separator.
var (
	keys     = []string{"user", "path", "plan", "User"}
	values   = []string{"a", "b", "ab", "abc", "ba", "aba", "A", "1", "true", "é/ü", "a.b c"}
	patterns = []string{"*", "a*", "*a", "a*c", "ab*", "*b*", "a*a", "a*b*", "**"}
	names    = []string{"red", "green", "blue"}
)

type ruleFile struct {
	Domain      string `yaml:"domain"`
	Descriptors []rule `yaml:"descriptors"`
}

type rule struct {
	Key            string `yaml:"key"`
	Value          string `yaml:"value,omitempty"`
	Limit          *limit `yaml:"rate_limit,omitempty,flow"`
	ShareThreshold bool   `yaml:"share_threshold,omitempty"`
	ShadowMode     bool   `yaml:"shadow_mode,omitempty"`
	QuotaMode      bool   `yaml:"quota_mode,omitempty"`
	DetailedMetric bool   `yaml:"detailed_metric,omitempty"`
	ValueToMetric  bool   `yaml:"value_to_metric,omitempty"`
	Descriptors    []rule `yaml:"descriptors,omitempty"`
}

type limit struct {
	Name      string     `yaml:"name,omitempty"`
	Amount    uint32     `yaml:"requests_per_unit,omitempty"`
	Unit      string     `yaml:"unit,omitempty"`
	Unlimited bool       `yaml:"unlimited,omitempty"`
	Replaces  []replaced `yaml:"replaces,omitempty"`
}

type replaced struct {
	Name string `yaml:"name"`
}

type generator struct {
	*rand.Rand
	units []string
}

// newGenerator makes the same choices for the same seed, but for units that are not safe at that time.
//
// The reference tells counters apart by their window's start and not its length, so two units whose windows began
// together would share a counter. The shorter is replaced by the longer. Seconds are left out: a series of calls
// must fit in one window.
func newGenerator(seed uint64, now time.Time) generator {
	const day = 86400
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	lengths := []int64{365 * day, 30 * day, 7 * day, day, 3600, 60}
	unitStartedAt := map[int64]string{}
	for i, unit := range []string{"year", "month", "week", "day", "hour", "minute"} {
		start := now.Unix() / lengths[i] * lengths[i]
		if unitStartedAt[start] == "" {
			unitStartedAt[start] = unit
		}
		g.units = append(g.units, unitStartedAt[start])
	}
	return g
}

func (g generator) percent(p int) bool { return g.IntN(100) < p }

func pick[T any](g generator, from []T) T { return from[g.IntN(len(from))] }

func (g generator) rules(depth int) []rule {
	var rules []rule
	for range 1 + g.IntN(3) + 4*max(1-depth, 0) {
		r := g.rule(depth)
		if !slices.ContainsFunc(rules, func(other rule) bool { return other.Key == r.Key && other.Value == r.Value }) {
			rules = append(rules, r)
		}
	}
	return rules
}

func (g generator) rule(depth int) rule {
	r := rule{
		Key: pick(g, keys[:3]), ShadowMode: g.percent(15), QuotaMode: g.percent(25),
		DetailedMetric: g.percent(10), ValueToMetric: g.percent(10),
	}
	switch g.IntN(3) {
	case 0:
		r.Value = pick(g, values)
	case 1:
		r.Value, r.ShareThreshold = pick(g, patterns), g.percent(50)
	}
	if g.percent(85) {
		r.Limit = g.limit(r)
	}
	if depth < 2 && g.percent(40) {
		r.Descriptors = g.rules(depth + 1)
	}
	return r
}

func (g generator) limit(r rule) *limit {
	l := &limit{Amount: g.amount(), Unit: pick(g, g.units)}
	if g.percent(10) {
		l = &limit{Unlimited: true}
	}
	if r.QuotaMode {
		l.Name = quotaPrefix
	}
	if r.ShadowMode {
		l.Name += shadowPrefix
	}
	if l.Name != "" || g.percent(60) {
		l.Name += pick(g, names)
	}
	for g.percent(25) {
		if name := pick(g, []string{"", "", quotaPrefix, shadowPrefix}) + pick(g, names); name != l.Name {
			l.Replaces = append(l.Replaces, replaced{name})
		}
	}
	return l
}

// amount is mostly small, so that limits are reached.
func (g generator) amount() uint32 {
	return pick(g, []uint32{0, 1, 2, 3, 5, 5, 10, 10, 20, 20, 50, 50, 100, 300, 1000, math.MaxUint32})
}

func (g generator) call(rules []rule) *request {
	call := &request{Domain: domain}
	if g.percent(3) {
		call.Domain = pick(g, []string{"unknown", "Shop", ""})
	}
	if g.percent(25) {
		call.HitsAddend = uint32(g.IntN(6))
	}
	for range pick(g, []int{1, 1, 1, 2, 2, 3, 4}) {
		d := &descriptor{Entries: g.entries(rules)}
		if len(call.Descriptors) > 0 && g.percent(10) {
			d.Entries = pick(g, call.Descriptors).GetEntries()
		}
		if g.percent(25) {
			d.HitsAddend = wrapperspb.UInt64(g.cost())
		}
		// In the reference, an override on a pattern's own text collides with the counter that the pattern shares.
		if g.percent(8) && !slices.ContainsFunc(d.Entries, func(e *entry) bool { return strings.Contains(e.GetValue(), "*") }) {
			d.Limit = g.override()
		}
		call.Descriptors = append(call.Descriptors, d)
	}
	if g.IntN(500) == 0 {
		call.Descriptors = nil
	}
	return call
}

func (g generator) cost() uint64 {
	if g.percent(2) {
		return pick(g, []uint64{math.MaxUint32, 1 << 32, 1 << 45})
	}
	return pick(g, []uint64{0, 0, 0, 1, 1, 2, 3, 7, 30})
}

// override is nil if it drew a week, which the API's overrides lack.
func (g generator) override() *commonv3.RateLimitDescriptor_RateLimitOverride {
	amount := g.amount()
	unit, ok := typev3.RateLimitUnit_value[strings.ToUpper(pick(g, g.units))]
	if !ok {
		return nil
	}
	return &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: amount, Unit: typev3.RateLimitUnit(unit)}
}

// entries walks down the rules, and now and then strays, stops short or goes too deep.
func (g generator) entries(rules []rule) []*entry {
	var entries []*entry
	for len(rules) > 0 {
		r := pick(g, rules)
		entries = append(entries, &entry{Key: r.Key, Value: g.valueFor(r)})
		if rules = r.Descriptors; g.percent(30) {
			break
		}
	}
	stray := &entry{Key: pick(g, keys), Value: pick(g, values)}
	switch g.IntN(100) {
	case 0:
		return nil
	case 1, 2, 3:
		return append(entries, stray)
	case 4, 5, 6, 7:
		entries[g.IntN(len(entries))] = stray
	}
	return entries
}

func (g generator) valueFor(r rule) string {
	switch {
	case g.percent(3):
		return ""
	case g.percent(5):
		return pick(g, []string{r.Value, pick(g, patterns)})
	case r.Value == "" || g.percent(10):
		return pick(g, values)
	}
	return strings.ReplaceAll(r.Value, "*", pick(g, []string{"", "a", "b", "bc"}))
}
