package limits_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/limits"
)

const failureRules = `
algorithm: token_bucket
failure_mode: open
descriptors:
  - {key: open, rate_limit: {requests_per_unit: 10, unit: day}}
  - {key: closed, failure_mode: closed, rate_limit: {requests_per_unit: 10, unit: day}}
  - {key: local, failure_mode: local, rate_limit: {requests_per_unit: 10, unit: day}}
  - {key: error, failure_mode: error, rate_limit: {requests_per_unit: 10, unit: day}}
  - {key: working, rate_limit: {requests_per_unit: 10, unit: day}}
  - {key: trial, failure_mode: closed, shadow_mode: true, rate_limit: {requests_per_unit: 10, unit: day}}
  - {key: zero, rate_limit: {requests_per_unit: 0, unit: day}}
  - {key: debt, failure_mode: error, rate_limit: {requests_per_unit: 0, unit: day, algorithm: fixed_window, charge: always}}
  - {key: unlimited, failure_mode: closed, rate_limit: {unlimited: true}}
  - {key: office, exempt: true}
  - key: parent
    failure_mode: closed
    descriptors:
      - {key: heir, rate_limit: {requests_per_unit: 10, unit: day}}
      - {key: rebel, failure_mode: open, rate_limit: {requests_per_unit: 10, unit: day}}
`

func failingRig(t *testing.T, err error, options ...func(*limits.Options)) *rig {
	r := newRig(t, failureRules, options...)
	r.replicas = 3
	for _, key := range []string{"open", "closed", "local", "error", "trial", "parent", "debt"} {
		r.faults[key] = err
	}
	return r
}

func TestFailureModesAnswerWhileTheBackendIsDown(t *testing.T) {
	for _, c := range []struct {
		descriptors []string
		code        limits.Code
		cause       string
	}{
		{[]string{"open=a"}, limits.Allowed, "open"},
		{[]string{"closed=a"}, limits.Refused, "closed"},
		{[]string{"local=a"}, limits.Allowed, "local"},
		{[]string{"error=a"}, limits.Unavailable, "error"},
		{[]string{"trial=a"}, limits.Allowed, "trial"},
		{[]string{"parent=a,heir=a"}, limits.Refused, "parent,heir"},
		{[]string{"parent=a,rebel=a"}, limits.Allowed, "parent,rebel"},
		{[]string{"open=a", "error=a", "working=a"}, limits.Unavailable, "error"},
		{[]string{"error=a", "closed=a", "open=a"}, limits.Refused, "closed"},
	} {
		v := failingRig(t, limits.ErrDown).ask(c.descriptors...)
		assert.Equal(t, c.code, v.Code, c.descriptors)
		assert.Equal(t, limits.BackendFailure, v.Reason, c.descriptors)
		assert.Equal(t, c.cause, v.Cause.Limit.Label(), c.descriptors)
		if c.code == limits.Refused {
			assert.Equal(t, time.Second, v.RetryAfter, c.descriptors)
		}
	}
}

func TestSomeAnswersNeedNoBackend(t *testing.T) {
	r := failingRig(t, limits.ErrDown)
	assert.Equal(t, limits.Allowed, r.ask("unknown=a", "unlimited=a").Code)
	assert.Equal(t, limits.Allowed, r.ask("closed=a", "office=a").Code)
	assert.Equal(t, limits.OverLimit, r.ask("zero=a").Reason)
	assert.Zero(t, r.tickets)
	assert.Equal(t, limits.Refused, r.ask("error=a", "zero=a").Code, "a refusal beats an error")
}

func TestALimitOfZeroRefusesEvenIfItsDebtCannotBeRecorded(t *testing.T) {
	r := failingRig(t, limits.ErrDown)
	v := r.ask("working=a", "debt=a")
	assert.Equal(t, limits.Refused, v.Code)
	assert.Equal(t, limits.OverLimit, v.Reason)
	assert.InDelta(t, 10, r.left("working=a"), 0)
}

func TestAnUncountedPassShowsNoNumbers(t *testing.T) {
	v := failingRig(t, limits.ErrDown).ask("open=a", "local=a")
	assert.Nil(t, v.Statuses[0].Shown)
	assert.EqualValues(t, 3, v.Statuses[1].Shown.Remaining())
}

func TestLocalEnforcesThisReplicasShare(t *testing.T) {
	r := failingRig(t, limits.ErrDown)
	assert.Equal(t, 4, r.allowed(20, "local=a"), "10 over 3 replicas, rounded up")
	r.now = r.now.Add(12 * time.Hour)
	assert.Equal(t, 2, r.allowed(20, "local=a"), "the share refills at its own rate")

	costly := r.call("local=b")
	costly.Cost = 11
	assert.Equal(t, limits.Refused, r.decide(costly).Code, "the whole limit would not admit it")
	costly.Cost = 10
	assert.Equal(t, limits.Allowed, r.decide(costly).Code, "a full share admits what the whole limit would")
	assert.Equal(t, limits.Refused, r.ask("local=b").Code)
}

func TestLateIsNotDown(t *testing.T) {
	r := failingRig(t, limits.ErrLate)
	assert.Equal(t, 4, r.allowed(20, "open=a"))
	assert.Equal(t, 4, r.allowed(20, "error=a"))
	assert.Equal(t, 0, r.allowed(20, "closed=a"))
	assert.Equal(t, 20, r.allowed(20, "trial=a"))
}

func TestACallThatAFailureModeRefusesSpendsNothing(t *testing.T) {
	r := failingRig(t, limits.ErrDown)
	assert.Equal(t, 0, r.allowed(5, "working=a", "local=a", "closed=a"))
	assert.InDelta(t, 10, r.left("working=a"), 0)
	assert.Equal(t, 4, r.allowed(20, "working=a", "local=a"))
	assert.InDelta(t, 6, r.left("working=a"), 0)
}

func TestACallThatACounterRefusesLeavesTheLocalShare(t *testing.T) {
	r := failingRig(t, limits.ErrDown)
	assert.Equal(t, 10, r.allowed(10, "working=a"))
	assert.Equal(t, 0, r.allowed(5, "working=a", "local=a"))
	assert.Equal(t, 4, r.allowed(20, "local=a"))
}

func TestShadowModeAndRefundsAreNeverRefused(t *testing.T) {
	shadowed := failingRig(t, limits.ErrDown, func(o *limits.Options) { o.Shadow = true })
	assert.Equal(t, 20, shadowed.allowed(20, "closed=a", "error=a", "local=a"))

	r := failingRig(t, limits.ErrDown)
	refund := r.call("closed=a")
	refund.Descriptors[0].OwnCost, refund.Descriptors[0].Cost, refund.Descriptors[0].Refund = true, 1, true
	assert.Equal(t, limits.Allowed, r.decide(refund).Code)
}
