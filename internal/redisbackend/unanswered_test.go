package redisbackend

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/store"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

func requireUnanswered(t *testing.T, err error) (late <-chan store.Result) {
	t.Helper()
	var unanswered *store.UnansweredError
	require.ErrorAs(t, err, &unanswered)
	answer := make(chan store.Result, 1)
	unanswered.Then(func(r *store.Result) { answer <- *r })
	return answer
}

func TestWhatWasSentGetsItsLateAnswerAndWhatWasNotNeverRuns(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL)
	server.Freeze()
	late := requireUnanswered(t, b.decideWithin(time.Second, take("sent", 7, 100)).Err)
	server.Thaw()
	assert.EqualValues(t, 93, (<-late).Left)

	jam(b, server)
	assert.Same(t, store.ErrLate, b.decideWithin(10*time.Millisecond, take("queued", 7, 100)).Err)
	server.Thaw()
	assert.Zero(t, b.used("queued"))
}

func TestNothingHasRunOnAServerThatIsGone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL)
	require.NoError(t, b.decide(take("a", 1, 100)).Err)
	server.Kill()
	for range 3 {
		assert.Same(t, store.ErrDown, b.decide(take("a", 1, 100)).Err)
	}
}

func TestALostReplyIsNeverKnown(t *testing.T) {
	t.Parallel()
	relay := redistest.StartRelay(t, redistest.Start(t).Addr)
	b := connect(t, "redis://"+relay.Addr)
	require.True(t, b.decide(take("a", 600, 1000).half(store.Take, 1)).Reserved)
	relay.LoseReply(key("a"))
	late := requireUnanswered(t, b.decide(take("a", 50, 1000).half(store.Settle, 1)).Err)
	b.awaitUp()
	assert.Equal(t, 50, b.used("a"))
	assert.Empty(t, late)
}

func TestWhatTwemproxyGaveUpOnIsLateAndMayHaveRun(t *testing.T) {
	t.Parallel()
	proxy := redistest.StartImpatientTwemproxy(t, 300*time.Millisecond)
	b := connect(t, proxy.URL)
	require.True(t, b.decide(take("a", 600, 1000).half(store.Take, 1)).Reserved)
	for _, server := range proxy.Shards {
		server.Freeze()
	}
	err := b.decide(take("a", 50, 1000).half(store.Settle, 1)).Err
	require.ErrorIs(t, err, store.ErrLate)
	requireUnanswered(t, err)
	for _, server := range proxy.Shards {
		server.Thaw()
	}
	testenv.Eventually(t, "the settle", func() bool { return b.decide(take("a", 0, 1000)).Left == 950 })
}
