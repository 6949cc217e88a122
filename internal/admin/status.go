package admin

import (
	"net/http"
	"time"

	"envoy-rls/internal/fleet/reports"
)

// Status is how the service is doing. It holds a client's value only in a finding, and only for a caller who may
// see top.
type Status struct {
	Time     time.Time `json:"time"`
	Findings []Finding `json:"findings"` // worst first; none if all is well
	Redis    Redis     `json:"redis"`
	Replicas []Replica `json:"replicas"`        // the one that answers comes first
	Alone    bool      `json:"alone,omitempty"` // the others' reports cannot be read, so all counts are of that one
	Calls    Chart     `json:"calls"`

	// FailedRefused is, for each step of Calls, how many of its Failed were refused.
	FailedRefused []uint64 `json:"failed_refused"`
	Welcome       *Welcome `json:"welcome,omitempty"`
}

// Redis is the state of this replica's link to Redis.
type Redis struct {
	State   RedisState `json:"state"`
	Address string     `json:"address,omitempty"`
	Since   time.Time  `json:"since,omitzero"` // when it went down
	Error   string     `json:"error,omitempty"`
	Full    bool       `json:"full,omitempty"` // it answers, but refuses to start new counters

	EvictionPolicy  string `json:"eviction_policy,omitempty"`  // if it can drop counters
	EvictionUnknown bool   `json:"eviction_unknown,omitempty"` // a primary has not given its policy
}

// RedisState says whether Redis answers.
type RedisState string

// The states.
const (
	NoRedis       RedisState = "none"
	RedisUp       RedisState = "up"
	RedisDegraded RedisState = "degraded" // some shards are down
	RedisDown     RedisState = "down"
)

// Replica is a running replica.
type Replica struct {
	reports.Replica
	CallsLastMinute   uint64 `json:"calls_last_minute"`
	RefusedLastMinute uint64 `json:"refused_last_minute"`
}

// Chart is counts over all replicas, one for each step, oldest first.
type Chart struct {
	Until       time.Time `json:"until"`
	StepSeconds int64     `json:"step_seconds"`
	Allowed     []uint64  `json:"allowed"`
	Refused     []uint64  `json:"refused"`
	Shadow      []uint64  `json:"shadow"`
	Failed      []uint64  `json:"failed"` // answered by a failure mode
}

func chartOf(series *reports.Series, until time.Time) Chart {
	chart := Chart{Until: until, StepSeconds: seconds(reports.Step)}
	for _, counts := range series[reports.Steps-reports.Window/reports.Step:] {
		chart.Allowed = append(chart.Allowed, counts[reports.Allowed])
		chart.Refused = append(chart.Refused, counts[reports.Refused])
		chart.Shadow = append(chart.Shadow, counts[reports.Shadow])
		chart.Failed = append(chart.Failed, counts[reports.Failed])
	}
	return chart
}

func (s *server) status(r *http.Request) (Status, error) {
	view := s.Fleet.View(r.Context())
	status := Status{Time: time.Now().UTC(), Redis: s.Redis(), Alone: view.Err != nil, Calls: chartOf(&view.Traffic.Calls, view.Traffic.Until())}
	for _, m := range view.Members {
		status.Replicas = append(status.Replicas, Replica{m.Replica, m.Calls, m.Refused})
	}
	status.Findings = diagnose(evidence{
		view: view, redis: status.Redis, rules: s.Engine.Rules(), overrides: len(s.Overrides.List()), shadowMode: s.ShadowMode,
		tables: s.Engine.Tables(), mayName: s.guard.grant(r) >= reader,
	})
	status.FailedRefused = chartOf(&view.Traffic.Failures, view.Traffic.Until()).Refused
	if !view.Called {
		status.Welcome = &Welcome{GRPCAddr: s.GRPCAddr, HTTPAddr: s.HTTPAddr, Example: example(s.Engine.Rules())}
	}
	return status, nil
}
