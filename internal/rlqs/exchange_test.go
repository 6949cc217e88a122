package rlqs

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
)

func TestWhatReplicasExchangeGrowsOnlyWithTheirNumber(t *testing.T) {
	const tenants = 100
	bytesASecond := func(replicas int) float64 {
		s := simulate(t, tenantLimit(tokenLimit), replicas, engine.Options{})
		for tenant := range tenants {
			for _, p := range s.add(slices.Repeat([]float64{4}, replicas)...) {
				p.entries[0].Value = strconv.Itoa(tenant)
			}
		}
		s.runUntil(7)
		s.shared.bytes = 0
		s.runUntil(12)
		return float64(s.shared.bytes) / 5
	}
	ten, thirty := bytesASecond(10), bytesASecond(30)
	t.Logf("bytes a second with %d counters: %.0f for 10 replicas, and %.0f for 30", tenants, ten, thirty)
	assert.Less(t, thirty/ten, 3.2)
}

func TestARollingRestartKeepsToTheLimitAndRefusesNothingExtra(t *testing.T) {
	for phase := 0.0; phase < 5; phase += 0.45 {
		s := simulate(t, tenantLimit(tokenLimit), 2, engine.Options{})
		busy := s.add(600, 200, 20)
		s.add(0)
		steady := s.add(200, 60, 20)
		for _, p := range steady {
			p.entries[0].Value = "steady"
		}
		for replica := range 2 {
			s.runUntil(20 + phase + 15*float64(replica))
			s.replace(replica, false)
		}
		s.runUntil(60)
		assert.InDelta(t, 101, admittedRate(15, 60, busy...)/3, 4, "percent of the limit, at phase %.2f", phase)
		assert.Zero(t, refused(0, 60, append(steady, busy[2])...), "at phase %.2f", phase)
	}
}

func TestAProxyThatComesBackToANewReplicaKeepsItsShare(t *testing.T) {
	s := simulate(t, tenantLimit(tokenLimit), 2, engine.Options{})
	p := s.add(600, 600)
	s.runUntil(22)
	s.replace(0, false)
	p[0].standby = func() *simReplica { return s.replicas[0] }
	s.runUntil(35)
	for second := 22; second < 35; second++ {
		assert.InDelta(t, 145, admitted(second, second+1, p[0]), 10, "from %d s", second)
	}
}

func TestAnotherReplicaAddsUpWhenTheFirstHasCrashed(t *testing.T) {
	s := simulate(t, tenantLimit(tokenLimit), 3, engine.Options{})
	p := s.add(20, 600, 600)
	s.runUntil(20)
	assert.True(t, s.replicas[0].exchange.adding)
	s.replace(0, true)
	s.runUntil(60)
	assertAtTheLimit(t, 30, 60, p...)
	assert.NotEqual(t, s.replicas[1].exchange.adding, s.replicas[2].exchange.adding)
}

func TestClientsMayReportAtAnyInterval(t *testing.T) {
	for _, every := range []time.Duration{time.Second, 30 * time.Second, time.Minute} {
		for _, limit := range []string{tokenLimit, perSecond, "algorithm: token_bucket, requests_per_unit: 18000, unit: minute"} {
			s := simulate(t, tenantLimit(limit), 2, engine.Options{})
			for range 4 {
				s.add(600)[0].every = every
				s.runUntil(s.elapsed.Seconds() + every.Seconds()/4)
			}
			end := int(max(24*every.Seconds(), 240))
			s.runUntil(float64(end))
			what := fmt.Sprintf("percent of %s, reported every %v", limit, every)
			assert.LessOrEqual(t, admittedRate(end/6, end, s.proxies...)/3, 103.0, what)
			assert.InDelta(t, 99, admittedRate(end*2/3, end, s.proxies...)/3, 4, what)
		}
	}
}

func TestANewBucketOfASlowClientIsKeptUntilItsNextReport(t *testing.T) {
	s := simulate(t, tenantLimit(tokenLimit), 1, engine.Options{})
	p, l := s.add(10)[0], s.replicas[0].book
	p.every = 30 * time.Second
	report := func(elapsed time.Duration) {
		l.report(p.stream, "mesh", usage{id: "new", entries: []limits.Entry{{Key: "tenant", Value: "new"}}, elapsed: elapsed, allowed: 1}, s.now())
	}
	s.runUntil(57)
	report(0)
	s.runUntil(60)
	report(3 * time.Second)
	s.runUntil(91)
	assert.Contains(t, p.stream.buckets, "new")
}
