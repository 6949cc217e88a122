package redisbackend

import (
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

func TestConnectionsAreRenewedWithNewTokensAndNoCallFails(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	addUser(server, "u1 on >t0 ~* +@all")
	var current, logins atomic.Int64
	b := connect(t, "redis://u1@"+server.Addr, func(o *Options) {
		o.ConnectionAge = 20 * time.Millisecond
		o.Token = func() (string, error) {
			logins.Add(1)
			return "t" + strconv.FormatInt(current.Load(), 10), nil
		}
	})
	for round := range int64(5) {
		addUser(server, "u1 >t"+strconv.FormatInt(round+1, 10))
		current.Store(round + 1)
		before := logins.Load()
		testenv.Eventually(t, "a new connection", func() bool {
			require.NoError(t, b.decide(take("a", 1, 1_000_000)).Err)
			return logins.Load() > before+1
		})
		addUser(server, "u1 <t"+strconv.FormatInt(round, 10))
	}
	assert.Empty(t, server.Do("acl", "log").Val())
	assert.Zero(t, b.logs.FilterMessageSnippet("Failure modes apply").Len())
}

func TestALackOfTokensIsExplainedAndRecoveredFrom(t *testing.T) {
	t.Parallel()
	var issued atomic.Bool
	b := launch(t, "redis://"+redistest.Start(t, "--requirepass", "t0").Addr, func(o *Options) {
		o.Token = func() (string, error) {
			if !issued.Load() {
				return "", errors.New("no IAM token: denied")
			}
			return "t0", nil
		}
	})
	assert.Contains(t, b.awaitLog("check the user").ContextMap()["error"], "no IAM token: denied")
	issued.Store(true)
	b.awaitUp()
}
