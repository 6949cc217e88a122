package division

import "math"

// keptBack is how much of what a small limit has to spare is not handed out, so that a proxy which comes later gets some
// at once. The rest must cover a client that sends most of its limit in one burst.
const keptBack = 1.0 / 8

// Parts is what is left of a small limit, divided among the proxies. Unlike a [Division], it gives amounts and not rates.
type Parts struct {
	horizon float64 // the seconds of its demand that a proxy needs to have
	most    float64 // that one proxy gets; infinite if there is enough for all
	even    float64 // what every proxy gets of the spare
	bonus   float64 // what it gets of the spare for each unit a second of its demand
}

// Parts divides what is left. If that does not last until the next reports have been answered, it goes by max-min
// fairness to the proxies that want it. Otherwise half of the spare goes by demand, and half evenly.
func (t Terms) Parts(left float64, all Summary) Parts {
	horizon, recent := 2*t.Interval.Seconds(), all.Recent+all.Callers
	spare := (left - recent*horizon) * (1 - keptBack)
	if spare <= 0 {
		return Parts{horizon: horizon, most: all.Divide(max(left, 0)/horizon).Level * horizon}
	}
	p := Parts{horizon: horizon, most: math.Inf(1), even: spare / float64(max(all.Proxies(), 1))}
	if recent > nothing {
		p.even, p.bonus = p.even/2, spare/2/recent
	}
	return p
}

// Of is the part that a proxy should have, given its recent demand.
func (p Parts) Of(recent float64) float64 { return min(recent*(p.horizon+p.bonus)+p.even, p.most) }

// Recent is a proxy's recent demand after one more report. It rises at once and falls over some reports, since a small
// limit's requests are few and far between.
func Recent(before, demand float64) float64 {
	const kept = 0.7
	if before*kept < nothing {
		return demand
	}
	return max(before*kept, demand)
}
