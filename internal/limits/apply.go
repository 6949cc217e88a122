package limits

import "math"

// Slot is a counter's state while calls are applied to it at one instant.
type Slot struct {
	State
	Changed bool // and so must be stored

	advanced bool
}

// Apply decides one call at the instant now, and sets the Result of each check. slots[i] is the counter of checks[i];
// checks of one counter share a slot. It reports whether the call passed.
//
// This is the one place where a call is decided. The Lua script repeats the part that changes the slots, and its caller
// runs Apply on the states that the script found to learn everything else.
func Apply(checks []*Check, slots []*Slot, now float64) (passed bool) {
	for i, c := range checks {
		slots[i].judge(c, now)
	}
	passed = Passes(checks)
	for i, c := range checks {
		slots[i].settle(c, passed, now)
	}
	for i, c := range checks {
		slots[i].forecast(c, now)
	}
	return passed
}

// Passes reports whether a call with these decided checks passes.
func Passes(checks []*Check) bool {
	quotas, quotaHasRoom := false, false
	for _, c := range checks {
		switch c.Role {
		case Enforced:
			if !c.Room {
				return false
			}
		case Quota:
			quotas, quotaHasRoom = true, quotaHasRoom || c.Room
		case Advisory:
		}
	}
	return !quotas || quotaHasRoom
}

func (s *Slot) judge(c *Check, now float64) {
	algorithm := c.Algorithm.arithmetic()
	if !s.advanced {
		algorithm.advance(&s.State, &c.Terms, now)
		s.advanced = true
	}
	c.Result = Result{Cooling: s.cooling(c, now)}
	c.Room = c.Action >= Refund || !c.Cooling && algorithm.fits(&s.State, &c.Terms, now)
}

func (s *Slot) settle(c *Check, passed bool, now float64) {
	algorithm := c.Algorithm.arithmetic()
	c.Before = algorithm.left(&s.State, &c.Terms, now)
	if !c.Room && c.Cooldown > 0 && !s.cooling(c, now) && c.Need <= c.Capacity {
		s.Until, s.Changed = now+c.Cooldown, true
	}
	switch {
	case c.Action == Clear:
		s.State, s.Changed = State{}, true
		algorithm.advance(&s.State, &c.Terms, now)
	case c.Cost == 0:
	case c.Action == Refund:
		algorithm.refund(&s.State, &c.Terms)
		s.Changed = true
	case c.Action == Force, c.Action == Take && c.Room && passed:
		if c.Algorithm.Traits().Holds {
			c.Hold = until(algorithm.resetAt(&s.State, &c.Terms), now)
		}
		algorithm.spend(&s.State, &c.Terms, now)
		c.ChargedAt, s.Changed = s.At, true
	}
	if s.Changed && s.Until <= now {
		s.Until = 0 // An ended cooldown is not stored, so no step of the clock brings it back.
	}
	c.Left = algorithm.left(&s.State, &c.Terms, now)
}

func (s *Slot) forecast(c *Check, now float64) {
	algorithm := c.Algorithm.arithmetic()
	if s.cooling(c, now) {
		c.CooldownFor = until(s.Until, now)
	}
	fitsAt := now
	switch {
	case c.Need > c.Capacity:
		fitsAt = math.Inf(1)
	case !algorithm.fits(&s.State, &c.Terms, now):
		fitsAt = algorithm.fitsAt(&s.State, &c.Terms)
	}
	c.Wait = max(c.CooldownFor, until(fitsAt, now))
	c.Reset = max(c.CooldownFor, until(algorithm.resetAt(&s.State, &c.Terms), now))
}

// cooling binds only limits that have a cooldown, though others may share the counter.
func (s *Slot) cooling(c *Check, now float64) bool { return c.Cooldown > 0 && now < s.Until }
