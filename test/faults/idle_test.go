package faults

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv/redistest"
)

// idle counts the commands of a replica that gets no calls, which some vendors bill for.
func idle(t *testing.T, s scale) string {
	server, cluster := redistest.Start(t), redistest.StartCluster(t, 3)
	start(t, server.URL, s.redisTimeout)
	start(t, cluster.URL, s.redisTimeout)
	time.Sleep(s.outage / 5) // Its first commands are not idle ones.
	single, clustered := countCommands(t, server), countCommands(t, cluster.Primaries...)
	time.Sleep(6 * s.outage)
	return fmt.Sprintf("Commands a second from one replica: %s to one primary; %s to a Cluster of three", single(), clustered())
}

// countCommands returns a function that gives the rate since.
func countCommands(t *testing.T, servers ...*redistest.Server) func() string {
	for _, server := range servers {
		server.Do("config", "resetstat")
	}
	began := time.Now()
	return func() string {
		var all, scripts, questions int
		for _, server := range servers {
			processed, err := strconv.Atoi(server.Info("total_commands_processed"))
			require.NoError(t, err)
			all += processed - 1 // One is CONFIG RESETSTAT.
			scripts += server.Calls("eval") + server.Calls("evalsha")
			questions += server.Calls("cluster|slots")
		}
		assert.Positive(t, scripts, "reports")
		seconds := time.Since(began).Seconds()
		return fmt.Sprintf("%.1f (%.1f scripts, %.1f `CLUSTER SLOTS`, the rest within the scripts)",
			float64(all)/seconds, float64(scripts)/seconds, float64(questions)/seconds)
	}
}
