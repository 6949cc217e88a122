package division

import "time"

// Interval is how often Envoy reports, whatever its reporting_interval says. Other clients may differ.
const Interval = 5 * time.Second

// Terms are a limit's numbers.
type Terms struct {
	Rate     float64       // its amount over its period
	Capacity float64       // the most that its counter holds
	Window   bool          // its budget comes back all at once, when a window ends
	Queue    bool          // it is a leaky bucket, whose counter holds no budget
	Interval time.Duration // between the reports of its slowest proxy, and no less than [Interval]
}

// brief reports whether the counter forgets too soon to say what was admitted between reports that are so far apart.
func (t Terms) brief(interval time.Duration) bool {
	return t.Queue || t.Capacity <= 2*interval.Seconds()*t.Rate*(1+1e-9)
}

// Small reports whether the limit is handed out in [Parts], as 3 a minute and 100,000 a day are. A greater one cannot be:
// proxies must be able to use what it regains between two reports.
func (t Terms) Small() bool {
	const smallRate = 20
	return t.Rate < smallRate && !t.brief(Interval)
}

// Paced reports whether the limit is handed out as a steady rate, as 300 a second is. Any other limit, such as a daily
// quota, goes by its counter's balance.
func (t Terms) Paced() bool { return t.brief(t.Interval) && !t.Small() }

// Below reports whether the terms allow less than others.
func (t Terms) Below(other Terms) bool {
	return t.Rate < other.Rate || t.Rate == other.Rate && t.Capacity < other.Capacity
}

// Balance is what a counter last said.
type Balance struct {
	Left  float64       // negative in debt
	Wait  time.Duration // until there is room for one more
	Reset time.Time     // when the budget is whole again
}

// Supply is what all proxies together may admit from now on. The zero Supply denies all.
type Supply struct {
	Rate  float64
	Burst float64
}

// A paced limit repays its debt in two parts. What an ordinary start runs up goes so slowly that the limit seems whole, and
// the rest within a few reports.
const (
	slowRepayment = 0.02 // of the rate
	leastSupply   = 0.1  // of the rate

	// In intervals.
	ordinaryDebt = 1.2 // at the rate, beyond the burst: until the first report, and the round after it
	repayWithin  = 3
	greatestDebt = 12 // at the rate
)

// spendWithin is how many intervals the balance of a limit that is not paced is spread over. Were it less, proxies would
// spend it several times before their reports showed that; were it more, the end of a quota would trickle.
const spendWithin = 1.5

// Supply returns what there is to divide, given the debt of all replicas that is [Account.Due].
func (t Terms) Supply(b Balance, debt float64) Supply {
	interval := t.Interval.Seconds()
	if t.Paced() {
		beyond := max(debt-t.Capacity-ordinaryDebt*interval*t.Rate, 0)
		repaid := min(debt/(repayWithin*interval), slowRepayment*t.Rate) + beyond/(repayWithin*interval)
		return Supply{Rate: max(t.Rate-repaid, leastSupply*t.Rate), Burst: t.Capacity}
	}
	left := b.Left - debt
	if left < 1 && (t.Window || b.Wait > t.Interval) {
		return Supply{}
	}
	return Supply{Rate: max(t.Rate+left/(spendWithin*interval), 0), Burst: max(left, 0)}
}

// Lesser returns a balance that may lack some usage, or else a guess at it if that is less: an earlier balance, so much
// later and after so much more was spent.
func (t Terms) Lesser(read, earlier Balance, spent float64, elapsed time.Duration, now time.Time) Balance {
	guess := earlier.Left
	switch {
	case !t.Window:
		guess = min(guess+t.Rate*elapsed.Seconds(), t.Capacity)
	case !now.Before(earlier.Reset):
		guess = t.Capacity
	}
	guess = max(guess-spent, -t.Capacity)
	if guess < read.Left {
		read.Left, read.Wait = guess, max(read.Wait, seconds(max(1-guess, 0)/t.Rate))
	}
	return read
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }

// Account is one replica's part of a counter's debt: what proxies admitted too much, and the counter does not remember.
// A paced limit's counter forgets within seconds, and a window's when it ends. Each replica keeps the part that its own
// proxies ran up, so that the parts can be added and none is counted twice.
type Account struct {
	Debt      float64
	overspent float64 // in this window, and so the next one's debt
	habitual  bool    // the last window began with debt too
}

// Due returns how much of all replicas' debt to take from the supply. A window gives up no more than half for one that overspent,
// so that a mishap locks nobody out. If that were so every time, proxies that overshoot by more would never repay it.
func (a Account) Due(t Terms, allDebt float64) float64 {
	switch {
	case t.Paced():
		return allDebt
	case a.habitual:
		return min(allDebt, t.Capacity)
	default:
		return min(allDebt, t.Capacity/2)
	}
}

// Paced returns the account of a paced limit after some time in which the proxies admitted what the summaries say.
// all includes own.
func (a Account) Paced(t Terms, own, all Summary, elapsed time.Duration) Account {
	entitled := t.Rate
	if all.Callers > 0 {
		entitled -= min(all.Callers, all.Divide(t.Rate).Level)
	}
	switch excess := (all.Admitted - entitled) * elapsed.Seconds(); {
	case excess > 0 && own.Admitted > 0:
		a.Debt += min(excess, max(greatestDebt*t.Interval.Seconds()*t.Rate-all.Debt, 0)) * own.Admitted / all.Admitted
	case excess < 0 && a.Debt > 0:
		a.Debt = max(a.Debt+excess*a.Debt/max(all.Debt, a.Debt), 0)
	}
	return a
}

// Charged returns the account of a window after a charge of cost has left the balance b.
func (a Account) Charged(t Terms, b Balance, cost, allDebt float64) Account {
	if left := b.Left - a.Due(t, allDebt); left < 0 {
		a.overspent += min(-left, cost)
	} else { // The counter may have been reset, or the amount raised.
		a.overspent = 0
	}
	return a
}

// NextWindow returns the account when a window has ended, in which all replicas had that debt.
func (a Account) NextWindow(allDebt float64) Account {
	return Account{Debt: a.overspent, habitual: allDebt > 0}
}
