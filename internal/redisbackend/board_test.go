package redisbackend

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/board/boardtest"
	"envoy-rls/internal/store"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

func TestBoardOnEveryTopology(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"one server", "Cluster", "Envoy's proxy called single", "twemproxy called single"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			boardtest.Run(t, connect(t, deployments[name](t).url).Board("notes"))
		})
	}
}

func TestABoardLastsAsLongAsItsLongestNote(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	shared := connect(t, server.URL, func(o *Options) { o.Prefix = "shop:" }).Board("notes")
	for _, ttl := range []time.Duration{time.Hour, 31 * 24 * time.Hour, time.Minute} {
		require.NoError(t, shared.Post(t.Context(), board.Note{Name: ttl.String(), TTL: ttl}))
	}
	seconds, err := server.Do("ttl", "shop:rls:notes").Int()
	require.NoError(t, err)
	assert.InDelta(t, 31*24*3600, seconds, 600)

	server.Do("hset", "shop:rls:notes", "a stranger's", "x")
	notes, err := shared.Read(t.Context())
	require.NoError(t, err)
	assert.Len(t, notes, 3)
}

func TestABoardFailsAtOnceWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	shared := launch(t, "redis://"+testenv.FreeAddr(t)).Board("notes")
	_, err := shared.Read(t.Context())
	require.ErrorIs(t, err, store.ErrDown)
	require.ErrorIs(t, shared.Post(t.Context(), board.Note{Name: "a", TTL: time.Hour}), store.ErrDown)
	require.ErrorIs(t, shared.Remove(t.Context(), "a"), store.ErrDown)
}

func TestHoweverManyCountTheNotesAreReadOnceASecond(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	shared := connect(t, server.URL).Board("notes")
	require.NoError(t, shared.Post(t.Context(), board.Note{Name: "a", TTL: time.Hour}))
	require.NoError(t, shared.Post(t.Context(), board.Note{Name: "b", TTL: time.Hour}))
	count := func() int {
		notes, err := shared.Count(t.Context(), time.Minute)
		assert.NoError(t, err)
		return notes
	}
	before, began := server.Calls("hgetall"), time.Now()
	for range 100 {
		assert.Equal(t, 2, count())
	}
	assert.LessOrEqual(t, float64(server.Calls("hgetall")-before), 1+time.Since(began).Seconds())

	require.NoError(t, shared.Post(t.Context(), board.Note{Name: "b", TTL: time.Second}))
	testenv.Eventually(t, "a new count", func() bool { return count() == 1 })
}
