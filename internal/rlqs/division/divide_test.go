package division

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func each(demands ...float64) (groups []Group) {
	for _, d := range demands {
		groups = append(groups, Group{Proxies: 1, Demand: d})
	}
	return groups
}

func TestLevels(t *testing.T) {
	assert.InDelta(t, 140, Divide(300, each(600, 200, 20)).Level, 1e-9)
	assert.InDelta(t, 100, Divide(300, each(600, 600, 600)).Level, 1e-9)
	assert.InDelta(t, 270, Divide(300, each(100, 20, 10)).Level, 1e-9, "all fit, and the greatest may grow into the rest")
	assert.InDelta(t, 300, Divide(300, nil).Level, 1e-9)
	assert.Zero(t, Divide(0, each(5)).Share(5))
}

func TestADivisionIsMaxMinFair(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate := rapid.Float64Range(1, 1e6).Draw(t, "rate")
		demands := rapid.SliceOfN(rapid.Float64Range(0, rate), 1, 50).Draw(t, "demands")
		used := func(d Division) (sum float64) {
			for _, demand := range demands {
				sum += min(demand, d.Share(demand))
			}
			return sum
		}
		exact, wanted := Divide(rate, each(demands...)), 0.0
		for _, demand := range demands {
			wanted += demand
		}
		assert.InDelta(t, min(rate, wanted), used(exact), rate*1e-6, "nothing is left over, and nothing given twice")
		assert.GreaterOrEqual(t, exact.Level, rate/float64(len(demands))*(1-1e-9))
		assert.InDelta(t, used(exact), used(Divide(rate, Grouped(demands))), rate*0.06, "groups lose little")
	})
}

func TestDebtIsTakenFromLaterSupply(t *testing.T) {
	terms, over := Terms{Rate: 300, Capacity: 300, Interval: Interval}, Summary{Admitted: 900}
	account := Account{}.Paced(terms, Summary{Admitted: 300}, over, Interval)
	assert.InDelta(t, 1000, account.Debt, 1e-9, "a third of the excess is this replica's")
	assert.InDelta(t, 294, terms.Supply(Balance{}, 1000).Rate, 1e-9)
	assert.InDelta(t, 194, terms.Supply(Balance{}, 3600).Rate, 1e-9)
	assert.InDelta(t, 900, account.Paced(terms, Summary{}, Summary{Admitted: 200, Debt: 1000}, time.Second).Debt, 1e-9)
}
