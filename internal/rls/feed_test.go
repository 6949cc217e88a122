package rls

import (
	"slices"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/feed"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/store"
)

// twoShards has places on one shard, and all other counters on one that may be down.
type twoShards struct {
	*membackend.Backend
	down bool
}

func (s *twoShards) Do(r store.Request, results []store.Result) {
	if !r.Split && len(r.Ops) > 1 {
		store.Fail(results, store.ErrSplit)
		return
	}
	for i, op := range slices.Clone(r.Ops) {
		r.Ops, results[i] = []store.Op{op}, store.Result{Err: store.ErrDown}
		if !s.down || op.Algorithm.Traits().Places {
			s.Backend.Do(r, results[i:i+1])
		}
	}
}

func TestARequestThatGetsAnErrorAndSoNoReceiptKeepsNoPlace(t *testing.T) {
	shards := &twoShards{Backend: membackend.New(1000, nil), down: true}
	s := newFixtureWith(t, "limits: [{name: cap, in_flight: 1}, {name: rate, rate: 100/minute, failure_mode: error}]",
		engine.Options{Store: shards, Fallback: membackend.New(1000, nil)})
	request := newRequest(t)
	request.Descriptors = []*commonv3.RateLimitDescriptor{{Entries: []*commonv3.RateLimitDescriptor_Entry{
		{Key: feed.RequestKey, Value: string(feed.SetupOf([]feed.Part{feed.End}))},
	}}}
	_, err := s.send(t.Context(), encode(t, request))
	require.ErrorIs(t, err, errUnavailable)

	shards.down = false
	response, err := s.send(t.Context(), encode(t, request))
	require.NoError(t, err)
	assert.Equal(t, ok, response.GetOverallCode())
}
