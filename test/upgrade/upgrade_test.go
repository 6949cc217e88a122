package upgrade

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

const prefix = "upgrade:"

// record is one kind of thing that a release keeps in Redis.
type record struct {
	name  string
	since int    // the position in releases of the first that has it
	rules string // items of descriptors

	// write has the release store it, and returns what reads it with the new program.
	write func(t *testing.T, old replica, redis *redistest.Server) (read func(*testing.T, replica))
}

func TestWhatAReleaseStoredIsReadWhole(t *testing.T) {
	for n, commit := range releases {
		t.Run(commit, func(t *testing.T) {
			t.Parallel()
			binary := build(t, commit)
			records := slices.DeleteFunc(slices.Concat(counterRecords(), fleetRecords), func(r record) bool { return r.since > n })
			rules := "domain: api\ndescriptors:\n"
			for _, r := range records {
				rules += strings.TrimSpace(r.rules) + "\n"
			}
			redis := redistest.Start(t, releasedUser(t, "secret", prefix)...)
			args := []string{
				"--config", testenv.TempFile(t, "rules.yaml", rules), "--adopt-counters",
				"--redis", "redis://rls:secret@" + redis.Addr, "--redis-prefix", prefix, "--redis-timeout", "20s",
			}

			old := start(t, binary, args...)
			var reads []func(*testing.T, replica)
			for _, r := range records {
				reads = append(reads, r.write(t, old, redis))
			}
			require.Zero(t, old.Stop())
			redis.Do("acl", "log", "reset")

			current := start(t, testenv.Binary(t), args...)
			for i, r := range records {
				t.Run(r.name, func(t *testing.T) {
					current := current
					current.t = t
					reads[i](t, current)
				})
			}
			assert.Zero(t, current.Stop())
			assert.Empty(t, redis.Do("acl", "log").Val(), "the released Redis user may do all that is needed")
		})
	}
}
