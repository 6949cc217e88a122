package division

import (
	"math"
	"slices"
	"sort"
	"time"
)

// nothing is a demand, in units a second, that is as good as none.
const nothing = 0.01

// Group is proxies whose demands are alike. Groups keep what replicas tell each other small, however many proxies they have.
type Group struct {
	Proxies int
	Demand  float64 // of them all
}

func (g Group) each() float64 { return g.Demand / float64(g.Proxies) }

// band is the same for demands that make one group: each band is a quarter wider than the last. Its edges are at no round
// number, so that rounding does not move a group out of its band.
func (g Group) band() int {
	const width, offset = 1.25, 0.37
	return int(math.Log(max(g.each(), nothing)/nothing)/math.Log(width) + offset)
}

// Grouped joins demands that are alike. It sorts them.
func Grouped(demands []float64) (groups []Group) {
	slices.Sort(demands)
	for len(demands) > 0 {
		band := Group{1, demands[0]}.band()
		g := Group{Proxies: sort.Search(len(demands), func(i int) bool { return Group{1, demands[i]}.band() > band })}
		for _, d := range demands[:g.Proxies] {
			g.Demand += d
		}
		groups, demands = append(groups, g), demands[g.Proxies:]
	}
	return groups
}

// joined adds a group to that of its band, or with negative numbers takes it out. groups are in order, and may be changed.
func joined(groups []Group, g Group) []Group {
	if g.Proxies == 0 {
		return groups
	}
	at, found := slices.BinarySearchFunc(groups, g.band(), func(g Group, band int) int { return g.band() - band })
	switch {
	case !found && g.Proxies < 0:
		return groups
	case !found:
		return slices.Insert(groups, at, g)
	case groups[at].Proxies+g.Proxies <= 0:
		return slices.Delete(groups, at, at+1)
	default:
		groups[at] = Group{Proxies: groups[at].Proxies + g.Proxies, Demand: max(groups[at].Demand+g.Demand, 0)}
		return groups
	}
}

// Summary is what proxies want of one counter, and what they owe it: those of one replica, or of several. Replicas of
// different versions read each other's, so a field may be added but not changed.
type Summary struct {
	Groups   []Group
	Callers  float64       // the demand of all ShouldRateLimit calls, which count as one more proxy
	Admitted float64       // the rate in the proxies' latest reports
	Debt     float64       // see [Account]
	Recent   float64       // the sum of the proxies' [Recent] demands, if the limit is small
	Interval time.Duration // the longest between one proxy's reports, if that is more than Envoy's
}

// Add returns the summary of both. The groups of s must be in order, as those of any sum are.
func (s Summary) Add(other Summary) Summary { return s.plus(other, 1) }

// Less returns a sum without one of the summaries that went into it. Only the Interval stays.
func (s Summary) Less(part Summary) Summary { return s.plus(part, -1) }

func (s Summary) plus(other Summary, sign float64) Summary {
	sum := func(a, b float64) float64 {
		const rounding = 1e-9
		if a+sign*b <= a*rounding {
			return 0
		}
		return a + sign*b
	}
	groups := slices.Clone(s.Groups)
	for _, g := range other.Groups {
		groups = joined(groups, Group{Proxies: int(sign) * g.Proxies, Demand: sign * g.Demand})
	}
	return Summary{
		Groups: groups, Callers: sum(s.Callers, other.Callers), Admitted: sum(s.Admitted, other.Admitted),
		Debt: sum(s.Debt, other.Debt), Recent: sum(s.Recent, other.Recent), Interval: max(s.Interval, other.Interval),
	}
}

// Proxies is how many there are, without the callers.
func (s Summary) Proxies() (proxies int) {
	for _, g := range s.Groups {
		proxies += g.Proxies
	}
	return proxies
}

// Divide divides a rate among the proxies and the callers.
func (s Summary) Divide(rate float64) Division {
	groups := append(make([]Group, 0, len(s.Groups)+1), s.Groups...)
	if s.Callers > 0 {
		groups = append(groups, Group{Proxies: 1, Demand: s.Callers})
	}
	return Divide(rate, groups)
}
