package rlqs

import (
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/rlqs/division"
	"envoy-rls/internal/store"
)

// simulation runs the production engine, book and exchange of several replicas on virtual time, with counters in
// memory. Its proxies are a model of Envoy's filter; test/quota holds real ones to the same figures.
type simulation struct {
	elapsed  time.Duration
	shared   *sharedState
	replicas []*simReplica
	proxies  []*simProxy
	observed map[engine.Effect]uint64 // requests, for each limit
}

const step = 50 * time.Millisecond

// epoch is just after a whole second, as a round that follows a window's end is.
var epoch = time.Date(2030, 1, 1, 6, 0, 20, 1e7, time.UTC)

type simReplica struct {
	*Service
	due time.Time
}

// simProxy is an Envoy with one bucket.
type simProxy struct {
	rate    float64 // at which requests come
	calls   bool    // it calls ShouldRateLimit instead
	entries []limits.Entry
	replica *simReplica
	stream  *proxy

	arriving        float64 // the part of a request that has come
	hasBucket       bool
	assignment      assignment
	tokens          float64
	allowed, denied uint64
	reportedAt      time.Time

	offered, admitted []float64 // in each second
}

func simulate(t *testing.T, rules string, replicas int, options engine.Options) *simulation {
	s := &simulation{observed: map[engine.Effect]uint64{}}
	s.shared = &sharedState{counters: membackend.New(1000, nil), notes: map[string]board.Note{}}
	for i := range replicas {
		callers := new(Callers)
		options.Store, options.Fallback, options.Replicas = s.shared, membackend.New(1000, nil), func() int { return replicas }
		options.Observers = []engine.Observer{callers, s}
		core := engine.New(options)
		core.SetRules(configtest.Rules(t, "rules.yaml", rules))
		service := NewService(Options{Engine: core, Callers: callers, Board: s.shared, Degraded: func(string) {}, Logger: zap.NewNop()})
		service.exchange.id = strconv.Itoa(i)
		s.replicas = append(s.replicas, &simReplica{Service: service})
	}
	return s
}

// tenantLimit is a rule file with one limit for each tenant.
func tenantLimit(limit string) string {
	return "{domain: mesh, descriptors: [{key: tenant, rate_limit: {" + limit + "}}]}"
}

// add starts a proxy for each rate, on the replicas in turn.
func (s *simulation) add(rates ...float64) (added []*simProxy) {
	for _, rate := range rates {
		r := s.replicas[len(s.proxies)%len(s.replicas)]
		p := &simProxy{rate: rate, entries: []limits.Entry{{Key: "tenant", Value: "acme"}}, replica: r, stream: r.book.open()}
		s.proxies, added = append(s.proxies, p), append(added, p)
	}
	return added
}

func (s *simulation) Observe(_ *limits.Call, v *engine.Verdict, _ time.Duration) {
	for i := range v.Outcomes {
		s.observed[v.Outcomes[i].Effect] += v.Requests()
	}
}

func (s *simulation) now() time.Time { return epoch.Add(s.elapsed) }

func (s *simulation) runUntil(second float64) {
	for ; s.elapsed.Seconds() < second; s.elapsed += step {
		now := s.now()
		for _, r := range s.replicas {
			switch s.elapsed % roundEvery {
			case postAt:
				r.exchange.post(context.Background(), now)
			case readAt:
				if r.exchange.wantsToRead(now) {
					r.exchange.read(context.Background(), now)
				}
			}
			if signalled(r.book.hurry) || !now.Before(r.due) {
				r.due = r.book.round(s.now)
			}
		}
		for _, p := range s.proxies {
			p.step(now, int(s.elapsed/time.Second))
		}
	}
}

func signalled(c chan struct{}) bool {
	if len(c) == 0 {
		return false
	}
	<-c
	return true
}

func (p *simProxy) step(now time.Time, second int) {
	if signalled(p.stream.mail) {
		p.obey(p.replica.book.collect(p.stream))
	}
	var requests float64
	requests, p.arriving = math.Modf(p.arriving + p.rate*step.Seconds())
	admitted := p.decide(requests, now)
	for len(p.offered) <= second {
		p.offered, p.admitted = append(p.offered, 0), append(p.admitted, 0)
	}
	p.offered[second] += requests
	p.admitted[second] += admitted
	if p.calls {
		return
	}
	p.allowed, p.denied = p.allowed+uint64(admitted), p.denied+uint64(requests-admitted)
	switch {
	case !p.hasBucket && requests > 0:
		p.hasBucket, p.assignment, p.reportedAt = true, allowAll, now
		p.report(now)
	case p.hasBucket && now.Sub(p.reportedAt) >= division.Interval:
		p.report(now)
	}
}

func (p *simProxy) decide(requests float64, now time.Time) (admitted float64) {
	switch {
	case p.calls:
		call := &limits.Call{Domain: "mesh", Descriptors: []limits.Descriptor{{Entries: p.entries}}}
		for range int(requests) {
			if p.replica.options.Engine.Decide(call, now).Code == engine.Allowed {
				admitted++
			}
		}
	case !p.hasBucket, math.IsInf(p.assignment.rate, 1):
		admitted = requests
	default:
		p.tokens = min(p.tokens+p.assignment.rate*step.Seconds(), p.assignment.depth)
		admitted = min(requests, math.Floor(p.tokens))
		p.tokens -= admitted
	}
	return admitted
}

func (p *simProxy) report(now time.Time) {
	u := usage{id: "bucket", entries: p.entries, elapsed: now.Sub(p.reportedAt).Truncate(time.Second), allowed: p.allowed, denied: p.denied}
	p.allowed, p.denied, p.reportedAt = 0, 0, now
	p.obey(p.replica.book.report(p.stream, "mesh", u, now))
	signal(p.stream.mail)
}

// obey keeps the token bucket as full as it was, in whole tokens. One that follows a blanket rule starts full.
func (p *simProxy) obey(actions []action) {
	for _, a := range actions {
		switch was := p.assignment; {
		case a.abandon:
			p.hasBucket = false
		case a.assignment == was:
		case was.rate == 0 || math.IsInf(was.rate, 1):
			p.assignment, p.tokens = a.assignment, a.depth
		default:
			p.assignment, p.tokens = a.assignment, math.Floor(a.depth*p.tokens/was.depth)
		}
	}
}

// between adds up what proxies were offered, and admitted, from one second to another.
func between(from, to int, proxies ...*simProxy) (offered, admitted float64) {
	for _, p := range proxies {
		for second := from; second < min(to, len(p.offered)); second++ {
			offered, admitted = offered+p.offered[second], admitted+p.admitted[second]
		}
	}
	return offered, admitted
}

func admittedRate(from, to int, proxies ...*simProxy) float64 {
	_, admitted := between(from, to, proxies...)
	return admitted / float64(to-from)
}

func refused(from, to int, proxies ...*simProxy) float64 {
	offered, admitted := between(from, to, proxies...)
	return offered - admitted
}

// sharedState is the counters and the board, which fail together. Notes are read in order, so that a run can be repeated.
type sharedState struct {
	board.Board
	counters *membackend.Backend
	notes    map[string]board.Note
	err      error
	commands int
}

func (s *sharedState) Do(r store.Request, results []store.Result) {
	if s.commands += len(r.Ops); s.err != nil {
		store.Fail(results, s.err)
		return
	}
	s.counters.Do(r, results)
}

func (s *sharedState) Post(_ context.Context, n board.Note) error {
	if s.commands++; s.err == nil {
		s.notes[n.Name] = n
	}
	return s.err
}

func (s *sharedState) Remove(_ context.Context, name string) error {
	s.commands++
	delete(s.notes, name)
	return s.err
}

func (s *sharedState) Read(context.Context) (notes []board.Note, _ error) {
	s.commands++
	for _, name := range slices.Sorted(maps.Keys(s.notes)) {
		notes = append(notes, s.notes[name])
	}
	return notes, s.err
}
