package ruletest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/offline/ending"
	"envoy-rls/internal/offline/explain"
	"envoy-rls/internal/store"
)

// Run runs the test on fresh counters. Its one error is that ctx ended.
func (t *Test) Run(ctx context.Context, rules *limits.RuleSet, tables table.Set) (Result, error) {
	result := Result{Name: t.Name, Source: t.Source.String(), Passed: true}
	for name, rows := range t.tables {
		tables = tables.With(name, rows)
	}
	d := newDeployment(rules, tables, t.replicas)
	for i := range t.steps {
		s := &t.steps[i]
		o, err := d.run(ctx, s)
		if err != nil {
			return Result{}, err
		}
		if result.Failures = s.failures(o); len(result.Failures) > 0 {
			result.Passed, result.Notes = false, s.notes(o, tables)
			break
		}
	}
	return result, nil
}

// deployment is replicas that take calls in turn, and what stands in for their Redis.
type deployment struct {
	replicas []*engine.Engine
	turn     int
	redis    *virtualRedis
	running  []running // soonest end first
}

// running is a request that has reserved, and has not ended.
type running struct {
	*ending.Ending
	replica *engine.Engine
	until   time.Time
}

// virtualRedis is a store that can be taken down, and keeps its counters meanwhile.
type virtualRedis struct {
	counters *membackend.Backend
	down     bool
}

func (r *virtualRedis) Do(request store.Request, results []store.Result) {
	if r.down {
		store.Fail(results, store.ErrDown)
	} else {
		r.counters.Do(request, results)
	}
}

func newDeployment(rules *limits.RuleSet, tables table.Set, replicas int) *deployment {
	d := &deployment{redis: &virtualRedis{counters: membackend.New(membackend.DefaultSize, nil)}}
	for range replicas {
		e := engine.New(engine.Options{
			Store: d.redis, Fallback: membackend.New(membackend.DefaultSize, nil), Replicas: func() int { return replicas },
		})
		e.SetRules(rules)
		e.SetTables(tables)
		d.replicas = append(d.replicas, e)
	}
	return d
}

func (d *deployment) run(ctx context.Context, s *step) (outcome, error) {
	d.endUntil(s.at)
	d.redis.down = s.redisDown
	call := s.call
	call.Descriptors = slices.Clone(call.Descriptors)
	ending.Follow(d.replicas[0].Rules().Domain(call.Domain), &call)
	o := outcome{counts: map[engine.Code]int{}, last: new(engine.Verdict)}
	for i := range s.times {
		if err := ctx.Err(); err != nil {
			return o, err
		}
		o.lastAt = s.at.Add(time.Duration(i) * s.every)
		if i > 0 {
			o.last.Release()
		}
		d.endUntil(o.lastAt)
		call.GroupByBackend()
		o.last = d.replicas[d.turn].Decide(&call, o.lastAt)
		if end := ending.Of(o.last, &s.response.Response); end != nil {
			d.start(running{end, d.replicas[d.turn], o.lastAt.Add(s.response.after)})
		}
		d.turn = (d.turn + 1) % len(d.replicas)
		o.counts[o.last.Code]++
	}
	return o, nil
}

func (d *deployment) start(r running) {
	at := len(d.running)
	for at > 0 && d.running[at-1].until.After(r.until) {
		at--
	}
	d.running = slices.Insert(d.running, at, r)
}

// endUntil settles the requests that have ended by now.
func (d *deployment) endUntil(now time.Time) {
	for len(d.running) > 0 && !d.running[0].until.After(now) {
		d.running[0].Settle(d.running[0].replica, d.running[0].until)
		d.running = d.running[1:]
	}
}

func (s *step) failures(o outcome) (failures []Failure) {
	// A call that no rule matches is always allowed, so a misspelt one would pass many a test.
	if !matched(o.last) && !s.unmatched {
		return []Failure{{Source: s.source.String(), Key: matchedFact, Want: "true", Got: "false"}}
	}
	for _, e := range s.expect {
		if got := o.fact(e.fact); got != e.want {
			failures = append(failures, Failure{Source: e.source.String(), Key: e.fact, Want: e.want, Got: got})
		}
	}
	return failures
}

// notes tell what a failed step did, in the words that a test would use, and why any descriptor matched nothing.
func (s *step) notes(o outcome, tables table.Set) []string {
	var told []string
	for _, f := range facts {
		if got := f.of(o); got != none && f.name != matchedFact && (f.kind != countFact || got != "0") {
			told = append(told, f.name+": "+got)
		}
	}
	notes := []string{fmt.Sprintf("at %s the step had given {%s}", o.lastAt.Format(time.RFC3339Nano), strings.Join(told, ", "))}
	if o.last.Domain == nil {
		return append(notes, explain.UnknownDomain(o.last.Rules, s.call.Domain).Text)
	}
	for i, status := range o.last.Statuses {
		if status.Match == engine.Skipped && status.Rule == nil {
			notes = append(notes, "no limit applies to the request; envoy-rls explain says why")
		}
		if entries := o.last.Call().Descriptors[i].Entries; status.Match == engine.Unmatched {
			hint := explain.Hints(o.last.Domain, tables.At(o.lastAt), entries)[0]
			notes = append(notes, fmt.Sprintf("%s matches no limit; %s", limits.FormatEntries(entries), hint.Text))
		}
	}
	return notes
}
