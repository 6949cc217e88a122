package engine

import (
	"sync"
	"sync/atomic"

	"envoy-rls/internal/limits"
)

// refundedLimits are the limits that this replica has seen a refund for. A refund is right only if its call was charged, so
// [Options.StopAtDebt] does not apply to them.
type refundedLimits struct {
	some  atomic.Bool
	names sync.Map // of limitName
}

// limitName names a limit across reloads.
type limitName struct{ domain, rule, limit string }

func nameOf(domain *limits.Domain, l *limits.Limit) limitName {
	if l.Rule == nil {
		return limitName{domain: domain.Name}
	}
	return limitName{domain.Name, l.Rule.Path, l.Name}
}

func (r *refundedLimits) add(domain *limits.Domain, l *limits.Limit) {
	if !r.has(domain, l) {
		r.names.Store(nameOf(domain, l), true)
		r.some.Store(true)
	}
}

func (r *refundedLimits) has(domain *limits.Domain, l *limits.Limit) bool {
	if !r.some.Load() {
		return false
	}
	_, found := r.names.Load(nameOf(domain, l))
	return found
}
