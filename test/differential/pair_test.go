//go:build differential

package differential

import (
	"context"
	"os"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
	"envoy-rls/test/reference"
)

type (
	request    = rlsv3.RateLimitRequest
	descriptor = commonv3.RateLimitDescriptor
	entry      = commonv3.RateLimitDescriptor_Entry
	response   = rlsv3.RateLimitResponse
	status     = rlsv3.RateLimitResponse_DescriptorStatus
)

const (
	ok   = rlsv3.RateLimitResponse_OK
	over = rlsv3.RateLimitResponse_OVER_LIMIT
)

// pair is the two programs, running on the same rules and settings.
type pair struct {
	t            *testing.T
	ours, theirs rlsv3.RateLimitServiceClient
	stores       stores
}

// stores is a Redis for each program.
type stores struct{ ours, theirs *redis.Client }

func startStores(t *testing.T) stores {
	start := func() *redis.Client {
		client := redis.NewClient(&redis.Options{Addr: testenv.StartRedis(t).Addr})
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	return stores{start(), start()}
}

func startPair(t *testing.T, s stores, rules string, env []string) pair {
	require.NotEmpty(t, os.Getenv("REFERENCE"), "set REFERENCE to the absolute path of envoyproxy/ratelimit's binary")
	start := func(binary string, store *redis.Client) rlsv3.RateLimitServiceClient {
		server := reference.Start(t, reference.Options{
			Binary: binary, Rules: map[string]string{"rules.yaml": rules}, Redis: []string{store.Options().Addr},
			// On a busy machine, the default would let a failure mode answer. The reference does not read this.
			Env: append([]string{"RLS_REDIS_TIMEOUT=20s"}, env...),
		})
		return rlsv3.NewRateLimitServiceClient(testenv.Dial(t, server.GRPCAddr))
	}
	return pair{t: t, ours: start(testenv.Binary(t), s.ours), theirs: start(os.Getenv("REFERENCE"), s.theirs), stores: s}
}

// exchange is a call and the two answers to it. An answer is nil if the call failed.
type exchange struct {
	call              *request
	ours, theirs      *response
	ourErr, theirErr  error
	secondsTickedOver int64 // between the first program's being asked and the second's answering
}

// replay sends calls to both programs, starting from empty counters. It starts again if a minute ended
// meanwhile, as every window ends with one.
func (p pair) replay(calls []*request) []exchange {
	for range 5 {
		require.NoError(p.t, p.stores.ours.FlushAll(p.t.Context()).Err())
		require.NoError(p.t, p.stores.theirs.FlushAll(p.t.Context()).Err())
		start := time.Now()
		exchanges := make([]exchange, len(calls))
		for i, call := range calls {
			exchanges[i] = p.send(call)
		}
		if start.Unix()/60 == time.Now().Unix()/60 {
			return exchanges
		}
	}
	require.FailNow(p.t, "the calls never fitted in one minute")
	return nil
}

func (p pair) send(call *request) exchange {
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	e := exchange{call: call}
	start := time.Now()
	e.theirs, e.theirErr = p.theirs.ShouldRateLimit(ctx, call)
	e.ours, e.ourErr = p.ours.ShouldRateLimit(ctx, call)
	e.secondsTickedOver = time.Now().Unix() - start.Unix()
	return e
}
