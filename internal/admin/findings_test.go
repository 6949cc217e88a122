package admin

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/reports"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/telemetry/top"
)

// refusing makes 100 of 1,000 calls refusals, some steps ago. The most refused keys had these counts, and another had more
// four minutes ago.
func refusing(ago int, keys ...uint64) func(*evidence) {
	return func(e *evidence) {
		e.view.Traffic.Calls[reports.Steps-1-ago] = reports.Counts{reports.Allowed: 900, reports.Refused: 100}
		e.view.Traffic.Limits = map[reports.LimitKey]*reports.Series{{Domain: "shop", Rule: "user", Name: "free"}: &e.view.Traffic.Calls}
		note := func(user string, count uint64, at time.Time) {
			key := top.Key{ID: user, Text: desc.Text{Domain: "shop", Descriptor: "user=" + user}, Limit: "free"}
			e.view.Keys.Refused = append(e.view.Keys.Refused, top.Tally{Key: key, Step: int64(top.Step.Seconds()), Last: at.Unix(), Counts: [30]uint64{count}})
		}
		note("earlier", 5000, time.Now().Add(-4*time.Minute))
		for i, count := range keys {
			note(strconv.Itoa(i), count, time.Now())
		}
	}
}

// alsoRefusedBy has more limits refuse the same calls, each under the descriptor that rename makes.
func alsoRefusedBy(e *evidence, rename func(descriptor, limit string) string, names ...string) {
	for _, tally := range e.view.Keys.Refused {
		for _, name := range names {
			again := tally
			again.ID, again.Limit, again.Descriptor = tally.ID+name, name, rename(tally.Descriptor, name)
			e.view.Keys.Refused = append(e.view.Keys.Refused, again)
		}
	}
}

func sameDescriptor(descriptor, _ string) string { return descriptor }

func longerDescriptor(descriptor, limit string) string { return descriptor + "," + limit + "=1" }

// eachKey returns a change that is followed by one to each refused key.
func eachKey(change func(*evidence), edit func(*top.Tally)) func(*evidence) {
	return func(e *evidence) {
		change(e)
		for i := range e.view.Keys.Refused {
			edit(&e.view.Keys.Refused[i])
		}
	}
}

func hideValue(t *top.Tally) { t.Descriptor, t.Hidden = "user="+desc.Hidden, true }

// failing has a failure mode answer for a domain.
func failing(e *evidence, domain string, mode limits.FailureMode, counts reports.Counts) {
	e.view.Traffic.Calls[reports.Steps-1][reports.Failed] += counts.Total()
	e.view.Traffic.Modes[reports.ModeKey{Domain: domain, Mode: mode}] = &reports.Series{reports.Steps - 1: counts}
}

func TestWhoIsBlamedForRefusals(t *testing.T) {
	const named, few, spread = "Most were calls of user=0,", "A few keys", "spread over many keys"
	thrice := func(rename func(string, string) string, keys ...uint64) func(*evidence) {
		return func(e *evidence) { refusing(0, keys...)(e); alsoRefusedBy(e, rename, "hour", "month") }
	}
	// steady has the refusals go on for longer than the finding's span, as the keys' counts do.
	steady := func(keys ...uint64) func(*evidence) {
		return func(e *evidence) {
			refusing(0, keys...)(e)
			for ago := range 10 {
				e.view.Traffic.Calls[reports.Steps-1-ago] = reports.Counts{reports.Refused: 100}
			}
		}
	}
	for name, c := range map[string]struct {
		change func(*evidence)
		want   string
	}{
		"one client, three limits":      {thrice(sameDescriptor, 100), named},
		"one client, three descriptors": {thrice(longerDescriptor, 100), named},
		"one hidden client":             {eachKey(thrice(sameDescriptor, 100), hideValue), "Most were calls of user=(hidden),"},
		"three hidden clients":          {eachKey(refusing(0, 34, 33, 33), hideValue), few},
		"many clients, three limits":    {thrice(sameDescriptor, 20, 10, 10, 10, 10, 10, 10, 10, 10), spread},
		"keys ahead of the calls":       {refusing(0, 200, 200, 200), few},
		"a limit for each of three":     {eachKey(steady(170, 170, 170), func(t *top.Tally) { t.Limit = t.ID }), few},
		"a burst a minute ago":          {eachKey(refusing(14, 100), func(t *top.Tally) { t.Last -= 64 }), named},
		"a failure mode refused last": {
			eachKey(refusing(0, 100), func(t *top.Tally) { t.Reason = engine.BackendFailure }), "A failure mode has refused some keys too",
		},
	} {
		e := evidence{mayName: true, view: &reports.View{Traffic: new(reports.Traffic)}}
		c.change(&e)
		assert.Contains(t, e.refusals().Advice, c.want, name)
	}
}

func TestAClientThatHasStoppedIsNoLongerBlamed(t *testing.T) {
	find := func(ago int, keys ...uint64) *Finding {
		e := evidence{mayName: true, view: &reports.View{Traffic: new(reports.Traffic)}}
		e.view.Traffic.Calls[reports.Steps-1][reports.Allowed] = 100
		refusing(ago, keys...)(&e)
		e.view.Keys.Refused[1].Last -= 6
		return e.refusals()
	}
	for _, f := range []*Finding{find(0, 100), find(1, 99, 1)} {
		assert.Equal(t, Note, f.Severity)
		assert.Contains(t, f.Advice, "That has passed. Most were calls of user=0,")
	}
	assert.Contains(t, find(0, 1).Advice, "spread over many keys", "which come and go")
	f := find(0, 500, 100)
	assert.Equal(t, Warning, f.Severity)
	assert.Contains(t, f.Advice, "Others still are: mostly user=1,")
	assert.Equal(t, "user=1", f.Key.Descriptor)
}

func TestFindings(t *testing.T) {
	rules := newPort(t, shop, Options{}).Engine.Rules()
	const flood, free = "warning: 10% of calls were refused in the last 8 seconds. ", "The limit free in shop refused the most. "
	const oneKey = ", refused by the limit free in shop. Look at that key before you raise the limit."
	for _, c := range []struct {
		change func(*evidence)
		want   string
	}{
		{func(*evidence) {}, ""},
		{func(e *evidence) {
			e.view.Traffic.Calls[reports.Steps-1] = reports.Counts{reports.Allowed: 990, reports.Refused: 10}
		}, ""},
		{func(e *evidence) { e.view.Traffic.Calls[0] = reports.Counts{reports.Refused: 100, reports.Failed: 100} }, ""},
		{refusing(0, 80, 10, 10), flood + "Most were calls of user=0" + oneKey},
		{refusing(5, 80), "warning: 10% of calls were refused in the last minute. Most were calls of user=0" + oneKey},
		{func(e *evidence) { refusing(0, 80)(e); e.mayName = false }, flood + "Most were calls of one key" + oneKey},
		{
			func(e *evidence) {
				refusing(0, 80)(e)
				e.view.Keys.Refused[1].Shared, e.view.Keys.Refused[1].Descriptor = true, "user=*"
			},
			flood + "Most were refused by the limit free in shop, on a counter that is shared by user=*. It does not tell who has used it up.",
		},
		{refusing(0, 40, 40, 10, 10), flood + free + "A few keys have most of the refusals: look at them before you raise a limit."},
		{refusing(0, 5, 4, 3, 3), flood + free + "The refusals are spread over many keys, so a limit may be too low."},
		{
			func(e *evidence) {
				e.redis.State, e.view.Err = RedisDown, errors.New("down")
				failing(e, "login", limits.FailClosed, reports.Counts{reports.Refused: 447})
				failing(e, "web", limits.FailOpen, reports.Counts{reports.Allowed: 153})
			},
			"critical: Redis is down. Failure modes answer in its place. This page shows one replica until Redis is back." +
				"|Refusing: login (447 calls in the last minute), shop|Passing unchecked: web (153 calls in the last minute)|On each replica's share: shop",
		},
		{
			func(e *evidence) {
				e.redis.Full = true
				failing(e, "shop", limits.FailLocal, reports.Counts{reports.Allowed: 7, reports.Refused: 3})
			},
			"critical: Redis is out of memory. It refuses to start new counters, so for those each replica enforces its share, and closed domains refuse. " +
				"Raise its maxmemory.|On each replica's share: shop (10 calls in the last minute, 3 refused)",
		},
		{
			func(e *evidence) { e.view.Traffic.Calls[reports.Steps-1][reports.Failed] = 1500 },
			"warning: Failure modes answered 1,500 calls in the last minute. Redis was down, slow or out of memory for at least one replica.",
		},
		{
			func(e *evidence) {
				e.view.Traffic.Calls[reports.Steps-4][reports.Failed] = 9
				e.view.Traffic.Modes[reports.ModeKey{Domain: "web", Mode: limits.FailOpen}] = &reports.Series{reports.Steps - 4: {reports.Allowed: 9}}
			},
			"warning: Failure modes answered 9 calls in the last minute. Redis was down, slow or out of memory for at least one replica. " +
				"They have answered none for 12s.|Passed unchecked: web (9 calls in the last minute)",
		},
		{
			func(e *evidence) {
				e.view.Traffic.Calls[reports.Steps-9][reports.Allowed] = 1000
				e.view.Traffic.Calls[reports.Steps-1][reports.Allowed] = 30
				e.view.Traffic.Unmatched[reports.Steps-1][reports.Allowed] = 30
			},
			`warning: No call matched a rule in the last 8 seconds. Nothing limited 30 calls. Press "Why?" under "Matched no rule", or run check --envoy.`,
		},
		{
			func(e *evidence) {
				e.view.Traffic.Calls[reports.Steps-1][reports.Allowed] = 31
				e.view.Traffic.Unmatched[reports.Steps-1][reports.Allowed] = 30
			}, "",
		},
		{
			func(e *evidence) { e.rules = limits.NewRuleSet() },
			"critical: No rules are loaded. Nothing is limited. Check the rule folder, or the xDS server.",
		},
		{
			func(e *evidence) { e.view.Members[1].Rules.Error = "rules.yaml:3: bad" },
			"warning: The last reload of the rules failed on b. The rules loaded before it are still in force. " +
				"A replica that restarts will not have them.",
		},
		{
			func(e *evidence) { e.redis.EvictionPolicy = "allkeys-lru" },
			"note: Redis may evict counters. Its maxmemory-policy is allkeys-lru, so when it is full, clients get a fresh budget.",
		},
		{
			func(e *evidence) { e.redis.EvictionUnknown = true },
			"note: Redis does not say whether it evicts counters. Check that its maxmemory-policy is noeviction. " +
				"Otherwise, when it is full, clients get a fresh budget.",
		},
		{func(e *evidence) { e.shadowMode = true }, "note: Shadow mode is on for the whole service. Calls are counted, and none is refused."},
		{func(e *evidence) { e.overrides = 2 }, "note: 2 overrides in force. An override ends by itself."},
	} {
		e := evidence{rules: rules, mayName: true, redis: Redis{State: RedisUp}, view: &reports.View{
			Members: []reports.Member{{Replica: reports.Replica{Name: "a"}}, {Replica: reports.Replica{Name: "b"}}},
			Traffic: &reports.Traffic{Modes: reports.SeriesBy[reports.ModeKey]{}},
		}}
		c.change(&e)
		var got string
		for _, f := range diagnose(e) {
			got += string(f.Severity) + ": " + f.Summary + ". " + strings.Join(append([]string{f.Advice}, f.Lines...), "|")
		}
		assert.Equal(t, c.want, got)
	}
}

func TestUnderShadowModeAnOutageRefusesNothing(t *testing.T) {
	e := evidence{
		rules: newPort(t, shop, Options{}).Engine.Rules(), shadowMode: true, redis: Redis{State: RedisDown},
		view: &reports.View{Traffic: &reports.Traffic{Modes: reports.SeriesBy[reports.ModeKey]{}}},
	}
	assert.Equal(t, []string{"Passing unchecked: shop"}, e.outage().Lines)

	failing(&e, "shop", limits.FailOpen, reports.Counts{reports.Allowed: 4})
	failing(&e, "shop", limits.FailLocal, reports.Counts{reports.Allowed: 3})
	assert.Equal(t, []string{"Passing unchecked: shop (7 calls in the last minute)"}, e.outage().Lines)

	failing(&e, "shop", limits.FailClosed, reports.Counts{reports.Refused: 2})
	assert.Contains(t, e.outage().Lines, "Refusing: shop (2 calls in the last minute)", "on a replica that is not in shadow mode")

	e.redis = Redis{State: RedisUp, Full: true}
	assert.NotContains(t, e.outage().Advice, "closed domains refuse")
}

func TestCallsWithoutAVerdictAreAFinding(t *testing.T) {
	find := func(shadowMode bool, decided uint64, rejected map[string]uint64) *Finding {
		traffic := &reports.Traffic{Rejected: reports.SeriesBy[string]{"panic": {0: {reports.Failed: 1}}}} // That was long ago.
		traffic.Calls[reports.Steps-1][reports.Allowed] = decided
		for reason, n := range rejected {
			traffic.Rejected[reason] = &reports.Series{reports.Steps - 1: {reports.Failed: n}}
		}
		return evidence{shadowMode: shadowMode, view: &reports.View{Traffic: traffic}}.rejections()
	}
	assert.Nil(t, find(false, 0, nil))
	assert.Nil(t, find(false, 0, map[string]uint64{"abandoned": 2}))
	assert.Nil(t, find(false, 100_000, map[string]uint64{"abandoned": 50}))
	assert.NotNil(t, find(false, 1000, map[string]uint64{"abandoned": 50}))
	assert.Contains(t, find(true, 0, map[string]uint64{"too_large": 1}).Lines[0], "1 call, passed unchecked")

	f := find(false, 100_000, map[string]uint64{"no_rules": 2, "overloaded": 1500, "new": 1})
	assert.Equal(t, "1,503 calls got no verdict in the last minute: overloaded, no_rules, new", f.Summary)
	assert.Equal(t, []string{
		"overloaded: 1,500 calls, refused. A replica had too many calls waiting for Redis or for a core.",
		"no_rules: 2 calls, left to Envoy's failure_mode_deny. A replica had loaded no rules yet.",
		"new: 1 call.",
	}, f.Lines)
}
