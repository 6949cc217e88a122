package script

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits"
)

// exhausted empties the bucket "a" at the start, and learns of a refusal some time later.
func exhausted(t *testing.T, later time.Duration) (s server, r *Refusals, sent time.Time) {
	s, r = startServer(t), new(Refusals)
	s.run(start, call(take("a")), call(take("a")))
	batch, _ := s.run(start.Add(later), call(take("a"), take("site")))
	sent = time.Now()
	r.Learn(batch, sent)
	return s, r, sent
}

func TestARefusalIsRepeatedForATenthOfASecond(t *testing.T) {
	_, r, sent := exhausted(t, 0)
	a, site := take("a"), take("site")
	require.True(t, r.Answer(call(a, site), sent.Add(99*time.Millisecond)))
	assert.False(t, a.Room)
	assert.GreaterOrEqual(t, a.Wait, 30*time.Second-99*time.Millisecond)
	assert.InDelta(t, 2, site.Left, 0)
	assert.False(t, r.Answer(call(take("a"), take("site")), sent.Add(100*time.Millisecond)))
}

func TestARefusalIsNotRepeatedPastItsWait(t *testing.T) {
	_, r, sent := exhausted(t, 30*time.Second-10*time.Millisecond)
	assert.True(t, r.Answer(call(take("a")), sent.Add(9*time.Millisecond)))
	assert.False(t, r.Answer(call(take("a")), sent.Add(10*time.Millisecond)))
}

func TestWhatMayPassOrWriteGoesToRedis(t *testing.T) {
	_, r, sent := exhausted(t, 0)
	for why, change := range map[string]func(*limits.Check){
		"an unknown counter":  func(c *limits.Check) { c.Counter = take("b").Counter },
		"a counter with room": func(c *limits.Check) { c.Counter = take("site").Counter },
		"a raised limit":      func(c *limits.Check) { c.Capacity++ },
		"a shadow limit":      func(c *limits.Check) { c.Role = limits.Advisory },
		"charge: always":      func(c *limits.Check) { c.Action = limits.Force },
		"a refund":            func(c *limits.Check) { c.Action = limits.Refund },
		"a new cooldown":      func(c *limits.Check) { c.Cooldown = 1e6 },
	} {
		c := take("a")
		change(c)
		assert.False(t, r.Answer(call(c), sent), why)
	}
	assert.True(t, r.Answer(call(take("a")), sent), "asking changed nothing")
}

func TestAResetOnThisReplicaEndsARefusalAtOnce(t *testing.T) {
	s, r, sent := exhausted(t, 0)
	reset := take("a")
	reset.Action = limits.Clear
	batch, _ := s.run(start, call(reset))
	r.Learn(batch, sent.Add(time.Millisecond))
	assert.False(t, r.Answer(call(take("a")), sent.Add(2*time.Millisecond)))
}
