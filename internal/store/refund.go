package store

import "envoy-rls/internal/limits/algo"

// RefundGuard keeps refunds from giving back what was never recorded. Envoy sends a refund after its own 429 too, and the
// refund does not say which call it is for.
//
// Debt stops at one budget, so part of a forced charge may go unrecorded. The guard keeps that part for one period,
// and a refund cancels it before it gives back anything but the latest charge. With 100 of 100 used, a refused cost of
// 1,000 records 100 and waives 900, and its refund leaves 100 used.
//
// Only a [Action.Refundable] operation reads or changes the guard. Its zero value guards nothing and is not stored.
type RefundGuard struct {
	Waived      float64 // costs that were forced and not recorded
	WaivedUntil float64
	Latest      float64 // the part of the latest forced cost that was recorded
}

// lapse drops the guard once its time is over, or the budget is whole.
func (g *RefundGuard) lapse(usage *algo.State, now float64) {
	if whole(usage) || g.WaivedUntil <= now {
		*g = RefundGuard{}
	}
}

func whole(usage *algo.State) bool { return usage.Used == 0 && usage.Extra == 0 }

// charged notes a forced cost by its two parts.
func (g *RefundGuard) charged(recorded, unrecorded, until float64) {
	if unrecorded > 0 {
		g.Waived = min(g.Waived+unrecorded, algo.MaxTotal)
		g.WaivedUntil = until
	}
	if g.Waived > 0 {
		g.Latest = recorded
	}
}

// refund returns the part of a refund that comes off the usage.
func (g *RefundGuard) refund(cost float64) float64 {
	if g.Waived == algo.MaxTotal { // It has lost count.
		return 0
	}
	cancelled := min(max(cost-g.Latest, 0), g.Waived)
	g.Waived -= cancelled
	g.Latest = max(g.Latest-cost, 0)
	if g.Waived == 0 {
		*g = RefundGuard{}
	}
	return cost - cancelled
}
