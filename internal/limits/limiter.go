package limits

import (
	"sync/atomic"
	"time"
)

// Options are the parts of a [Limiter].
type Options struct {
	Backend  Backend
	Local    Backend    // counts in Backend's place under FailLocal, and never fails; needed only if Backend can
	Replicas func() int // how many replicas share each limit; needed with Local

	Shadow bool // count and report as usual, but let every call pass
	Quota  bool // treat every descriptor as a quota
}

// Limiter decides calls. It is safe for concurrent use.
type Limiter struct {
	options   Options
	rules     atomic.Pointer[RuleSet]
	overrides atomic.Pointer[overrideTable]
}

// NewLimiter returns a limiter with an empty rule set.
func NewLimiter(options Options) *Limiter {
	l := &Limiter{options: options}
	l.SetRules(NewRuleSet())
	l.SetOverrides(nil)
	return l
}

// SetRules puts rules in force for calls that start from now on. Usage is kept.
func (l *Limiter) SetRules(rules *RuleSet) { l.rules.Store(rules) }

// Rules returns the rules in force.
func (l *Limiter) Rules() *RuleSet { return l.rules.Load() }

// Decide answers a call that arrived at now, overwriting v.
func (l *Limiter) Decide(call *Call, now time.Time, v *Verdict) {
	l.plan(call, *l.overrides.Load(), now, v)
	v.dropWaived()
	v.collect(call, now)
	v.price(call)
	v.assignRoles(l.options.Quota)
	v.ask(l.options.Backend, hasCounter)
	l.standIn(v)
	v.conclude(l.options.Shadow)
}

// Inspect reads the counters of a call's descriptors, and changes none. Each check's Wait is that of a cost of 1.
func (l *Limiter) Inspect(call *Call, now time.Time) (*Verdict, error) {
	return l.operate(call, now, Refund, l.options.Backend)
}

// Reset clears the usage and cooldown of a call's descriptors, in the backend and in this replica's share.
func (l *Limiter) Reset(call *Call, now time.Time) (*Verdict, error) {
	if l.options.Local != nil {
		_, _ = l.operate(call, now, Clear, l.options.Local) // Local never fails.
	}
	return l.operate(call, now, Clear, l.options.Backend)
}

func (l *Limiter) operate(call *Call, now time.Time, action Action, backend Backend) (*Verdict, error) {
	overrides := *l.overrides.Load()
	if action == Clear { // A counter that an override has set aside is back in use when that ends.
		overrides = overrides.counting()
	}
	v := new(Verdict)
	l.plan(call, overrides, now, v)
	v.collect(call, now)
	for _, c := range v.Checks {
		c.Action = action
	}
	v.ask(backend, hasCounter)
	for _, c := range v.Checks {
		if c.Err != nil {
			return nil, c.Err
		}
	}
	v.conclude(false)
	return v, nil
}

func (l *Limiter) plan(call *Call, overrides overrideTable, now time.Time, v *Verdict) {
	v.reset()
	v.Rules = l.Rules()
	v.Domain = v.Rules.Domain(call.Domain)
	v.ticket.Call, v.ticket.Now, v.ticket.Patience = call, now, call.Patience()
	v.match(call, overrides, now)
}

// hasCounter is false for a limit of 0, whose answer is known, unless it runs up a debt that a greater amount on the
// same counter would inherit.
func hasCounter(c *Check) bool {
	return c.Amount > 0 || c.Algorithm.Traits().DeepDebt && c.Cost > 0 && (c.Action == Force || c.Action == Refund)
}

// ask has a backend decide the chosen checks, in the light of the others, which are decided already.
func (v *Verdict) ask(backend Backend, chosen func(*Check) bool) {
	refused, quotaHasRoom, quotaLacksRoom, quotaChosen := false, false, false, false
	v.ticket.Checks = v.ticket.Checks[:0]
	for _, c := range v.Checks {
		if !hasCounter(c) {
			c.refuseAll(Instant(v.ticket.Now))
		}
		switch {
		case chosen(c):
			v.ticket.Checks = append(v.ticket.Checks, c)
			quotaChosen = quotaChosen || c.Role == Quota
		case c.Role == Enforced:
			refused = refused || !c.Room
		case c.Role == Quota:
			quotaHasRoom, quotaLacksRoom = quotaHasRoom || c.Room, quotaLacksRoom || !c.Room
		}
	}
	refused = refused || quotaLacksRoom && !quotaHasRoom && !quotaChosen
	for _, c := range v.ticket.Checks {
		if refused && c.Action == Take {
			c.Action = Test
		}
		if quotaHasRoom && c.Role == Quota {
			c.Role = Advisory
		}
	}
	if len(v.ticket.Checks) > 0 {
		backend.Decide(&v.ticket)
	}
}

// refuseAll answers for a limit of 0. It reports the end of the window as its reset, though no wait will help.
func (c *Check) refuseAll(now float64) {
	var window State
	fixedWindow{}.advance(&window, &c.Terms, now)
	c.Result = Result{Room: c.Action >= Refund, Wait: Never, Reset: until(window.At, now)}
}
