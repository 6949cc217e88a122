// Package division is the arithmetic of the quota service: how much of a limit there is to hand out, and how it is
// divided among the proxies that want it. Rates are in a limit's units a second.
//
// Its functions are pure. It knows no rule, stream, store or clock.
package division

import (
	"cmp"
	"slices"
)

// Division is a rate divided by max-min fairness: no proxy may have more than the Level, which is as high as the rate
// allows once those that want less have what they want. Of 300, demands of 600, 200 and 20 give a level of 140.
//
// Demand is what a proxy reported up to five seconds ago, so a proxy below the level is given room to grow. The shares
// therefore add up to more than the rate. If many proxies use their room at once, an [Account] takes it back later.
type Division struct {
	Level float64
	room  float64
}

// Room to grow: a share may be this many times its proxy's demand, plus this many even parts of the rate.
const (
	growth    = 2
	evenParts = 3
)

// Divide divides a rate. If all demands fit, the level is what the greatest could grow to. It sorts groups.
func Divide(rate float64, groups []Group) Division {
	slices.SortFunc(groups, func(a, b Group) int { return cmp.Compare(a.each(), b.each()) })
	proxies := 0
	for _, g := range groups {
		proxies += g.Proxies
	}
	d := Division{Level: rate, room: rate * evenParts / float64(max(proxies, 1))}
	for _, g := range groups {
		if even := rate / float64(proxies); g.each() > even {
			d.Level = even
			break
		}
		rate, proxies = max(rate-g.Demand, 0), proxies-g.Proxies
		d.Level = g.each() + rate
	}
	return d
}

// Share is the rate to assign to a proxy with that demand.
func (d Division) Share(demand float64) float64 { return min(d.Level, growth*demand+d.room) }
