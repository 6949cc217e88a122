package rlqs

import (
	"context"
	"encoding/binary"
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

	newReplica func() *simReplica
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
	rate    float64       // at which requests come
	calls   bool          // it calls ShouldRateLimit instead
	every   time.Duration // between its reports
	sooner  time.Duration // that the second report of a bucket comes, since Envoy has one timer for all
	entries []limits.Entry
	replica *simReplica
	stream  *proxy // nil once its replica has gone
	standby func() *simReplica

	arriving        float64 // the requests that come in the next step, beyond those of the rate
	hasBucket       bool
	answered        bool    // since it made the bucket
	unasked         float64 // requests that it has let through with no answer yet
	assignment      assignment
	expiresAt       time.Time
	tokens          float64
	allowed, denied uint64
	reportedAt      time.Time
	reportsAt       time.Time

	offered, admitted []float64 // in each second
}

func simulate(t *testing.T, rules string, replicas int, options engine.Options) *simulation {
	s := &simulation{observed: map[engine.Effect]uint64{}}
	s.shared = &sharedState{counters: membackend.New(1000, nil), notes: map[string]map[string]simNote{}, now: s.now}
	parsed, started := configtest.Rules(t, "rules.yaml", rules), 0
	s.newReplica = func() *simReplica {
		callers := new(Callers)
		options.Store, options.Fallback, options.Replicas = s.shared, membackend.New(1000, nil), func() int { return replicas }
		options.Observers = []engine.Observer{callers, s}
		core := engine.New(options)
		core.SetRules(parsed)
		service := NewService(Options{Engine: core, Callers: callers, Boards: s.shared.board, Degraded: func(string) {}, Logger: zap.NewNop()})
		service.book.id = strconv.Itoa(started)
		started++
		return &simReplica{Service: service}
	}
	for range replicas {
		s.replicas = append(s.replicas, s.newReplica())
	}
	return s
}

// replace puts a new replica in the place of one that stops, or crashes. Its proxies go to the next with their next report.
func (s *simulation) replace(replica int, crash bool) {
	gone := s.replicas[replica]
	for _, p := range s.proxies {
		if p.replica == gone && p.stream != nil {
			gone.book.close(p.stream)
			p.stream, p.standby = nil, func() *simReplica { return s.replicas[(replica+1)%len(s.replicas)] }
		}
	}
	if !crash {
		gone.finish(context.Background(), s.now)
	}
	s.replicas[replica] = s.newReplica()
}

// tenantLimit is a rule file with one limit for each tenant.
func tenantLimit(limit string) string {
	return "{domain: mesh, descriptors: [{key: tenant, rate_limit: {" + limit + "}}]}"
}

// add starts a proxy for each rate, on the replicas in turn.
func (s *simulation) add(rates ...float64) (added []*simProxy) {
	for _, rate := range rates {
		r := s.replicas[len(s.proxies)%len(s.replicas)]
		p := &simProxy{rate: rate, every: division.Interval, entries: []limits.Entry{{Key: "tenant", Value: "acme"}}, replica: r, stream: r.book.open()}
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
			case addAt:
				if r.exchange.adding {
					r.exchange.addUp(context.Background())
				}
			case readAt:
				if r.exchange.wantsToRead(now) {
					r.exchange.read(context.Background(), now)
				}
			}
			if signalled(r.book.hurry) || !now.Before(r.due) {
				r.due = r.book.round(context.Background(), s.now)
			}
			if s.elapsed%roundEvery == roundEvery/2 {
				r.options.Engine.Ledger().Deliver(now)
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
	if p.stream != nil && signalled(p.stream.mail) {
		p.obey(p.replica.book.collect(p.stream), now)
	}
	if p.answered && !p.assignment.lapsed && now.After(p.expiresAt) {
		p.assignment = allowAll
	}
	var requests float64
	requests, p.arriving = math.Modf(p.arriving + p.rate*step.Seconds())
	admitted := p.decide(requests, now)
	for len(p.offered) <= second {
		p.offered, p.admitted = append(p.offered, 0), append(p.admitted, 0)
	}
	p.offered[second] += requests
	p.admitted[second] += admitted
	if !p.answered {
		p.unasked += admitted
	}
	if p.calls {
		return
	}
	p.allowed, p.denied = p.allowed+uint64(admitted), p.denied+uint64(requests-admitted)
	switch {
	case !p.hasBucket && requests > 0:
		p.hasBucket, p.assignment, p.reportedAt = true, allowAll, now
		p.reportsAt = now.Add(p.every - p.sooner)
		p.report(now)
	case p.hasBucket && !now.Before(p.reportsAt):
		p.reportsAt = now.Add(p.every)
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
	if p.stream == nil {
		p.replica = p.standby()
		p.stream = p.replica.book.open()
	}
	p.obey(p.replica.book.report(p.stream, "mesh", u, now), now)
	signal(p.stream.mail)
}

// obey keeps the token bucket as full as it was, in whole tokens. One that follows a blanket rule starts full.
func (p *simProxy) obey(actions []action, now time.Time) {
	for _, a := range actions {
		p.answered, p.expiresAt = !a.abandon, now.Add(a.life)
		if a.refill {
			p.assignment = denyAll
		}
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

// sharedState is the counters and the boards, which fail together.
type sharedState struct {
	counters *membackend.Backend
	notes    map[string]map[string]simNote // by board and name
	now      func() time.Time
	err      error
	commands int
	bytes    int // of the notes that were posted and read
}

func (s *sharedState) Do(r store.Request, results []store.Result) {
	s.commands += len(r.Ops)
	if s.err != nil {
		store.Fail(results, s.err)
		return
	}
	s.counters.Do(r, results)
}

type simNote struct {
	body  []byte
	until time.Time
}

// simBoard is a board on the simulation's time. Notes are read in order, so that a run can be repeated.
type simBoard struct {
	board.Board // nil: the service does not count notes
	shared      *sharedState
	notes       map[string]simNote
}

func (s *sharedState) board(name string) board.Board {
	if s.notes[name] == nil {
		s.notes[name] = map[string]simNote{}
	}
	return simBoard{shared: s, notes: s.notes[name]}
}

func (b simBoard) Post(_ context.Context, n board.Note) error {
	b.shared.commands++
	b.shared.bytes += len(n.Body)
	if b.shared.err == nil {
		b.notes[n.Name] = simNote{n.Body, b.shared.now().Add(n.TTL)}
	}
	return b.shared.err
}

func (b simBoard) Remove(_ context.Context, name string) error {
	b.shared.commands++
	if b.shared.err == nil {
		delete(b.notes, name)
	}
	return b.shared.err
}

func (b simBoard) current() (notes []board.Note) {
	for _, name := range slices.Sorted(maps.Keys(b.notes)) {
		if n := b.notes[name]; n.until.After(b.shared.now()) {
			notes = append(notes, board.Note{Name: name, Body: n.body})
		}
	}
	return notes
}

func (b simBoard) Read(context.Context) ([]board.Note, error) {
	b.shared.commands++
	notes := b.current()
	for _, n := range notes {
		b.shared.bytes += len(n.Body)
	}
	return notes, b.shared.err
}

func (b simBoard) Sum(ctx context.Context, name string, number uint64, ttl time.Duration) (others uint64, err error) {
	for _, n := range b.current() {
		if n.Name != name {
			others += binary.BigEndian.Uint64(n.Body)
		}
	}
	return others, b.Post(ctx, board.Note{Name: name, Body: binary.BigEndian.AppendUint64(nil, number), TTL: ttl})
}
