package rlqs

import (
	"math"

	"envoy-rls/internal/limits"
)

// Load is how much one replica's quota service has to do.
type Load struct {
	Streams, Buckets, Counters int
	Reported                   uint64 // buckets in all reports so far
}

// Pool is a counter that this replica's proxies draw on. Rates are in its limit's units a second.
type Pool struct {
	Counter limits.CounterID
	Limit   *limits.Limit
	Domain  string
	Entries []limits.Entry // of the bucket that was last reported

	Own, All Use     // of this replica's proxies, and of all replicas'
	Assigned float64 // to this replica's proxies together
	Callers  float64 // what calls of ShouldRateLimit want, on all replicas
	Level    float64 // the most that one bucket of one proxy is assigned; 0 if the limit is spent
	Long     bool    // it is divided by what is Left, so its Level says little
	Left     float64 // its counter's balance
	Shadow   bool
	Failure  limits.FailureMode // that stands in for the store, if one does
}

// Use is what proxies have last reported.
type Use struct {
	Buckets          int // a proxy has several if it reports several that share the counter
	Demand, Admitted float64
}

// Load is quick, however much there is.
func (s *Service) Load() Load {
	l := s.book
	l.mu.Lock()
	defer l.mu.Unlock()
	return Load{Streams: len(l.proxies), Buckets: l.buckets, Counters: len(l.pools), Reported: l.reported}
}

// Pools returns the counters as they were last divided, in no order.
func (s *Service) Pools() (pools []Pool) {
	l := s.book
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.pools {
		if !p.dividedAt.IsZero() {
			pools = append(pools, p.status())
		}
	}
	return pools
}

func (p *pool) status() Pool {
	s := Pool{
		Counter: p.meter.Counter, Limit: p.meter.Limit, Domain: p.bucket.Domain, Entries: p.bucket.Entries,
		All: Use{Admitted: p.all.Admitted}, Callers: p.all.Callers, Level: p.division.Level, Shadow: p.meter.Shadow, Failure: p.failure,
		Long: !p.terms.Paced(), Left: p.balance.Left,
	}
	for _, g := range p.all.Groups {
		s.All.Buckets, s.All.Demand = s.All.Buckets+g.Proxies, s.All.Demand+g.Demand
	}
	for _, c := range p.claims {
		if c.bucket == nil {
			continue
		}
		s.Own = Use{Buckets: s.Own.Buckets + 1, Demand: s.Own.Demand + c.demand(), Admitted: s.Own.Admitted + c.admitted}
		if rate := c.bucket.sent.most(c.bucket.reportsEvery()); !math.IsInf(rate, 1) {
			s.Assigned += rate * c.cost
		}
	}
	return s
}
