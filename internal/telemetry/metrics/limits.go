package metrics

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/telemetry/series"
)

var (
	checksDesc = limitDesc("envoy_rls_checks_total",
		"What each limit did: allowed (the call passed), refused, or shadow_refused (it would have refused).", "result")
	nearLimitDesc = limitDesc("envoy_rls_near_limit_total",
		"Allowed checks that left more than NEAR_LIMIT_RATIO of the budget used.")
	remainingDesc = limitDesc("envoy_rls_budget_remaining_ratio",
		"Share of the budget that was left after each check.")
	amountDesc = limitDesc("envoy_rls_limit_amount", "What the limit allows in a period, or in flight.", "algorithm")
	periodDesc = limitDesc("envoy_rls_limit_period_seconds", "The limit's period; 0 for concurrency.")
)

func limitDesc(name, help string, more ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"domain", "rule", "limit"}, more...), nil)
}

type limitLabels struct{ domain, rule, limit string }

func labelsOf(domain string, l *limits.Limit) limitLabels {
	return limitLabels{label(domain), l.Rule.Path, label(l.Name)}
}

var remainingBuckets = [...]float64{0, .1, .25, .5, .75, 1}

// millionths is the unit in which shares are summed, since a float has no atomic addition.
const millionths = 1e6

type limitCounters struct {
	allowed, refused, shadowRefused, near atomic.Uint64

	remaining    [len(remainingBuckets)]atomic.Uint64
	remainingSum atomic.Uint64

	reservations atomic.Pointer[reservationCounters] // nil until the limit has one
}

func (n *limitCounters) observe(c *engine.Outcome, checks uint64, nearRatio float64) {
	left := min(float64(c.Remaining()), c.Capacity)
	switch c.Effect {
	case engine.WouldDeny:
		n.shadowRefused.Add(checks)
	case engine.Denied:
		n.refused.Add(checks)
	case engine.Admitted:
		n.allowed.Add(checks)
		if c.Capacity-left > c.Capacity*nearRatio {
			n.near.Add(checks)
		}
	case engine.NoEffect, engine.RefundTaken, engine.RefundIgnored, engine.Settled:
	}
	if c.Reserves || c.Effect == engine.Settled || c.NewlyExpired > 0 {
		made(&n.reservations).observe(c, time.Now())
	}
	if !c.Counted() || !c.Effect.OfRequest() {
		return
	}
	share := left / max(c.Capacity, 1)
	bucket, _ := slices.BinarySearch(remainingBuckets[:], share)
	n.remaining[bucket].Add(checks)
	n.remainingSum.Add(uint64(share*millionths) * checks)
}

func (n *limitCounters) collect(out chan<- prometheus.Metric, l limitLabels) {
	out <- counter(checksDesc, &n.allowed, l.domain, l.rule, l.limit, "allowed")
	out <- counter(checksDesc, &n.refused, l.domain, l.rule, l.limit, "refused")
	out <- counter(checksDesc, &n.shadowRefused, l.domain, l.rule, l.limit, "shadow_refused")
	out <- counter(nearLimitDesc, &n.near, l.domain, l.rule, l.limit)
	if r := n.reservations.Load(); r != nil {
		r.collect(out, l, time.Now())
	}

	count, buckets := uint64(0), make(map[float64]uint64, len(remainingBuckets))
	for i, edge := range remainingBuckets {
		count += n.remaining[i].Load()
		buckets[edge] = count
	}
	sum := float64(n.remainingSum.Load()) / millionths
	out <- prometheus.MustNewConstHistogram(remainingDesc, count, sum, buckets, l.domain, l.rule, l.limit)
}

type limitCollector struct {
	table     *series.Table[limitLabels, limitCounters]
	nearRatio float64
}

func newLimitCollector(rules func() *limits.RuleSet, nearRatio float64) *limitCollector {
	return &limitCollector{nearRatio: nearRatio, table: series.New[limitLabels, limitCounters](series.Options[limitLabels]{
		Rules: rules, Size: series.CountLimits, Positions: series.LimitsBy(labelsOf),
		Max: series.MaxLimits, Overflow: limitLabels{series.Overflow, series.Overflow, series.Overflow},
	})}
}

func (lc *limitCollector) observe(v *engine.Verdict, c *engine.Outcome, domain *domainCounters) {
	if c.Limit.Index < 0 {
		made(&domain.own).observe(c, v.Requests(), lc.nearRatio)
		return
	}
	key := func() limitLabels { return labelsOf(v.Domain.Name, c.Limit) }
	lc.table.At(v.Rules, c.Limit.Index, key).observe(c, v.Requests(), lc.nearRatio)
}

func (lc *limitCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{checksDesc, nearLimitDesc, remainingDesc, amountDesc, periodDesc, reservationsDesc, openDesc} {
		descs <- desc
	}
}

func (lc *limitCollector) Collect(out chan<- prometheus.Metric) {
	rules, entries := lc.table.Entries()
	for _, e := range entries {
		if e.Position < 0 {
			e.Value.collect(out, e.Key)
		} else if l := rules.Limits[e.Position]; !l.Unlimited {
			e.Value.collect(out, e.Key)
			collectRate(out, e.Key, l)
		}
	}
}

func collectRate(out chan<- prometheus.Metric, k limitLabels, l *limits.Limit) {
	out <- prometheus.MustNewConstMetric(amountDesc, prometheus.GaugeValue, float64(l.Amount),
		k.domain, k.rule, k.limit, l.Algorithm.String())
	out <- prometheus.MustNewConstMetric(periodDesc, prometheus.GaugeValue, l.Period().Seconds(), k.domain, k.rule, k.limit)
}
