package admin

import (
	"cmp"
	"net/http"
	"slices"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/rlqs"
	"envoy-rls/internal/telemetry/top"
)

// maxShares is how many counters an answer lists.
const maxShares = 100

// Quotas is what the quota service of the replica that answers is doing.
type Quotas struct {
	Streams  int     `json:"streams"`
	Buckets  int     `json:"buckets"`
	Counters int     `json:"counters"`
	Shares   []Share `json:"shares"` // of the counters with most demand for their limit, most first
}

// Share is how one counter is divided among the Envoys of all replicas. Rates are in the limit's units a second.
type Share struct {
	ID        string `json:"id"`
	desc.Text        // of one bucket that draws on it, except that the Descriptor is a pattern if Shared
	Shared    bool   `json:"shared,omitempty"`
	Example   string `json:"example,omitempty"` // if Shared, the bucket that Args names
	Limit     string `json:"limit"`
	Rate      string `json:"rate"`
	Uncapped  bool   `json:"unlimited,omitempty"` // by a row, so Rate and Greatest mean nothing

	Buckets  int                `json:"envoys"` // each Envoy's counted apart, so the number of Envoys unless Shared
	Demand   float64            `json:"demand"`
	Admitted float64            `json:"admitted"`
	Callers  float64            `json:"callers"` // the demand of ShouldRateLimit calls
	Greatest float64            `json:"greatest_share"`
	Left     *float64           `json:"left,omitempty"` // of a long limit, whose shares are cut from that
	Shadow   bool               `json:"shadow,omitempty"`
	Failure  limits.FailureMode `json:"failure_mode,omitempty"` // that stands in for Redis
}

func (s *server) quotas(*http.Request) (Quotas, error) {
	load, pools := s.Quotas.Load(), s.Quotas.Pools()
	pressure := func(p *rlqs.Pool) float64 {
		return (p.All.Demand + p.Callers) * p.Limit.Period().Seconds() / float64(p.Limit.Amount)
	}
	slices.SortFunc(pools, func(a, b rlqs.Pool) int {
		return cmp.Or(cmp.Compare(pressure(&b), pressure(&a)), slices.Compare(a.Counter[:], b.Counter[:]))
	})
	answer := Quotas{Streams: load.Streams, Buckets: load.Buckets, Counters: load.Counters, Shares: []Share{}}
	for _, p := range pools[:min(len(pools), maxShares)] {
		answer.Shares = append(answer.Shares, s.describeShare(&p))
	}
	return answer, nil
}

func (s *server) describeShare(p *rlqs.Pool) Share {
	bucket := &limits.Descriptor{Entries: p.Entries}
	share := Share{
		ID: top.CounterID(p.Counter), Text: s.viewer().Of(p.Domain, bucket),
		Limit: p.Limit.Label(), Rate: p.Limit.Rate.String(), Uncapped: p.Limit.Uncapped,
		Buckets: p.All.Buckets, Demand: p.All.Demand, Admitted: p.All.Admitted, Callers: p.Callers, Greatest: p.Level,
		Shadow: p.Shadow, Failure: p.Failure,
	}
	if p.Long && !p.Limit.Uncapped {
		share.Left = new(max(p.Left, 0))
	}
	if p.Limit.Shared() {
		if pattern := s.viewer().Pattern(p.Limit, p.Domain, bucket); pattern != "" {
			share.Shared, share.Example, share.Descriptor = true, share.Descriptor, pattern
		}
	}
	return share
}
