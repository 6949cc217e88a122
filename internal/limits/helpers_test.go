package limits_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
)

var start = time.Date(2040, time.January, 1, 0, 0, 0, 0, time.UTC)

// rulesOf reads the rules of the domain "d".
func rulesOf(t *testing.T, text string) *limits.RuleSet {
	t.Helper()
	return configtest.Rules(t, "rules.yaml", "domain: d\n"+text)
}

func entriesOf(t *testing.T, text string) []limits.Entry {
	t.Helper()
	entries, err := limits.ParseEntries(text)
	require.NoError(t, err)
	return entries
}

// rig is a limiter on a backend in memory, for which chosen counters fail.
type rig struct {
	*limits.Limiter
	t        *testing.T
	now      time.Time
	replicas int
	backend  limits.Backend
	faults   map[string]error // by the first key of the descriptor
	tickets  int
}

func newRig(t *testing.T, rules string, options ...func(*limits.Options)) *rig {
	r := &rig{t: t, now: start, replicas: 1, backend: membackend.New(1000), faults: map[string]error{}}
	o := limits.Options{Backend: faulty{r}, Local: membackend.New(1000), Replicas: func() int { return r.replicas }}
	for _, change := range options {
		change(&o)
	}
	r.Limiter = limits.NewLimiter(o)
	r.SetRules(rulesOf(t, rules))
	return r
}

type faulty struct{ *rig }

func (f faulty) Decide(t *limits.Ticket) {
	f.tickets++
	working := *t
	working.Checks = nil
	for _, c := range t.Checks {
		if c.Err = f.faults[t.Call.Descriptors[c.Descriptor].Entries[0].Key]; c.Err != nil {
			c.Result = limits.Result{Room: true}
		} else {
			working.Checks = append(working.Checks, c)
		}
	}
	f.backend.Decide(&working)
}

func (r *rig) call(descriptors ...string) *limits.Call {
	call := &limits.Call{Domain: "d"}
	for _, text := range descriptors {
		call.Descriptors = append(call.Descriptors, limits.Descriptor{Entries: entriesOf(r.t, text)})
	}
	return call
}

func (r *rig) decide(call *limits.Call) *limits.Verdict {
	v := new(limits.Verdict)
	r.Decide(call, r.now, v)
	return v
}

func (r *rig) ask(descriptors ...string) *limits.Verdict { return r.decide(r.call(descriptors...)) }

// allowed makes a call many times, and counts those that pass.
func (r *rig) allowed(times int, descriptors ...string) (count int) {
	for range times {
		if r.ask(descriptors...).Code == limits.Allowed {
			count++
		}
	}
	return count
}

func (r *rig) left(descriptor string) float64 {
	r.t.Helper()
	v, err := r.Inspect(r.call(descriptor), r.now)
	require.NoError(r.t, err)
	return v.Checks[0].Left
}
