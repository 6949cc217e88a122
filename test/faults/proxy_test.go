package faults

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv/redistest"
)

// proxied calls each proxy a single server, as deployments of envoyproxy/ratelimit do.
func proxied(t *testing.T, _ scale) string {
	const users, calls = 30, 900
	var counts []int
	for _, proxy := range []*redistest.Proxy{redistest.StartEnvoyProxy(t), redistest.StartTwemproxy(t)} {
		replicas := []*replica{start(t, proxy.URL, patient), start(t, proxy.URL, patient)}
		seen := repeat(calls, func(n int) outcome { return replicas[n/users%2].call(fmt.Sprint("user=", n%users), "meter=site") })

		assert.Equal(t, tally{admitted: users * userLimit, refused: calls - users*userLimit}, seen)
		assert.Equal(t, users*userLimit, replicas[0].used("meter=site"))
		first, second := proxy.Shards[0].Keys("rl1:*"), proxy.Shards[1].Keys("rl1:*")
		assert.Len(t, append(first, second...), users+1, "no counter is on both shards")
		assert.Positive(t, len(first)*len(second), "both shards have counters")
		counts = append(counts, seen[admitted])
	}
	return fmt.Sprintf("%d users limited to %d each, two replicas: %d and %d calls admitted", users, userLimit, counts[0], counts[1])
}
