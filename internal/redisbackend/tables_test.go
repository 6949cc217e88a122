package redisbackend

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

// keeper is one replica's copy of the table "t". It polls only when a test has it do so.
type keeper struct {
	*tables.Keeper
	tables.Store
	t       *testing.T
	inForce atomic.Pointer[table.Set]
	fetched atomic.Int64 // bytes
}

func newKeeper(t *testing.T, b *running) *keeper {
	k := &keeper{t: t, Store: b.Tables()}
	k.Keeper = tables.New(tables.Options{
		Store: k, Names: b.Board("tables"), Log: zap.NewNop(), Enforce: func(s table.Set) { k.inForce.Store(&s) },
	})
	return k
}

func (k *keeper) Read(ctx context.Context, name string, first, last int) ([]string, error) {
	pieces, err := k.Store.Read(ctx, name, first, last)
	k.fetched.Add(int64(len(strings.Join(pieces, ""))))
	return pieces, err
}

func (k *keeper) rows() *table.Table {
	k.t.Helper()
	rows, err := k.Get(k.t.Context(), "t")
	require.NoError(k.t, err)
	return rows
}

func (k *keeper) sync(rows *table.Table) {
	k.t.Helper()
	_, err := k.Sync(k.t.Context(), "t", rows, tables.SyncOptions{Force: true})
	assert.NoError(k.t, err)
}

func (k *keeper) set(value string) {
	k.t.Helper()
	_, err := k.Set(k.t.Context(), "t", table.Row{Value: value})
	assert.NoError(k.t, err)
}

// rowsOf makes a table of about a kilobyte a row, so that a few rows are several pieces.
func rowsOf(prefix string, n int) *table.Table {
	edit := new(table.Table).Edit()
	for i := range n {
		edit.Apply(table.Row{Value: fmt.Sprint(prefix, i), Group: strings.Repeat("g", 1000)}.Record())
	}
	return edit.Table()
}

func TestTablesOnEveryTopology(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"one server", "Sentinel", "Cluster", "Envoy's proxy called single", "twemproxy called single"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := deployments[name](t)
			backend := connect(t, d.url)
			a, b := newKeeper(t, backend), newKeeper(t, backend)

			var both sync.WaitGroup
			first, second := rowsOf("a", 500), rowsOf("b", 400)
			both.Go(func() { a.sync(first) })
			both.Go(func() { b.sync(second) })
			both.Wait()
			synced := newKeeper(t, backend).rows()
			require.Contains(t, []uint64{first.Digest(), second.Digest()}, synced.Digest())

			for i := range 10 {
				both.Go(func() { []*keeper{a, b}[i%2].set(fmt.Sprint("row", i)) })
			}
			both.Wait()
			require.Equal(t, synced.Len()+10, a.rows().Len(), "no change is lost")

			for _, primary := range d.primaries {
				primary.Do("flushall")
			}
			a.set("after the loss")
			assert.Equal(t, synced.Len()+11, newKeeper(t, backend).rows().Len())
			assert.Equal(t, a.rows().Digest(), b.rows().Digest())
		})
	}
}

func TestChangesCostWhatTheyWeighAndDoNotPileUp(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	addUser(server, documented(t, `ACL SETUSER (rls on >PASSWORD .*)`))
	backend := connect(t, "redis://rls:PASSWORD@"+server.Addr, func(o *Options) { o.Prefix = "PREFIX" })
	a, b := newKeeper(t, backend), newKeeper(t, backend)
	a.sync(rowsOf("a", 150))
	b.rows()

	b.fetched.Store(0)
	for i := range 500 { // Enough for the table to be written whole again.
		a.set(fmt.Sprint("row", i))
		require.Equal(t, 151+i, b.rows().Len())
	}
	assert.Less(t, b.fetched.Load(), int64(500*40), "a row and its stamp for each edit")
	assert.Less(t, server.Do("hlen", "PREFIXrls:table:t").Val(), int64(200))
	assert.Equal(t, a.rows().Digest(), newKeeper(t, backend).rows().Digest())
	assert.Empty(t, server.Do("acl", "log").Val())
}

func TestWhichCopyIsKeptAfterALoss(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	backend := connect(t, server.URL)
	const key = "rls:table:t"
	a, stale := newKeeper(t, backend), newKeeper(t, backend)
	a.sync(rowsOf("a", 300))
	stale.rows()
	backup := server.Do("dump", key).Val()
	a.set("new")
	want := a.rows().Digest()

	for loss, lose := range map[string]func(){
		"the last change":            func() { server.Do("restore", key, 0, backup, "replace") },
		"all, and a stale copy came": func() { server.Do("del", key); stale.rows() },
	} {
		lose()
		assert.Equal(t, want, a.rows().Digest(), loss)
		assert.Equal(t, want, newKeeper(t, backend).rows().Digest(), loss)
	}

	server.Do("del", key)
	newKeeper(t, backend).sync(rowsOf("b", 1))
	assert.Equal(t, 1, a.rows().Len(), "a later sync wins")

	server.Do("hset", key, server.Do("hget", key, "first").Val(), "nonsense")
	newcomer := newKeeper(t, backend)
	_, err := newcomer.Get(t.Context(), "t")
	require.ErrorContains(t, err, "damaged")
	newcomer.sync(rowsOf("c", 2))
	assert.Equal(t, 2, a.rows().Len())
}

// Three replicas, which read the table only when they change it, lose it or go back to a backup at random.
func TestNoEditThatSucceededIsUndoneByALoss(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	backend := connect(t, server.URL)
	const key = "rls:table:t"
	for seed := range uint64(12) {
		server.Do("flushall")
		random := rand.New(rand.NewPCG(seed, 0))
		keepers := []*keeper{newKeeper(t, backend), newKeeper(t, backend), newKeeper(t, backend)}
		keepers[0].set("always")
		want, backup := keepers[0].rows(), server.Do("dump", key).Val()
		for step := range 40 {
			time.Sleep(3 * time.Millisecond) // Stamps are whole milliseconds.
			k, value, edit := keepers[random.IntN(3)], fmt.Sprint("row", random.IntN(5)), want.Edit()
			switch choice := random.IntN(20); {
			case choice < 9:
				row := table.Row{Value: value, Group: fmt.Sprint(step)}
				_, err := k.Set(t.Context(), "t", row)
				require.NoError(t, err)
				edit.Apply(row.Record())
			case choice < 13:
				if _, err := k.Remove(t.Context(), "t", value); !errors.Is(err, tables.ErrNoRow) {
					require.NoError(t, err)
					edit.Apply(table.Removal(value))
				}
			case choice < 14:
				k.sync(rowsOf("row", 2))
				edit = rowsOf("row", 2).Edit()
			case choice < 16 && len(server.Keys(key)) > 0:
				backup = server.Do("dump", key).Val()
			case choice < 18:
				server.Do("restore", key, 0, backup, "replace")
			default:
				server.Do("del", key)
			}
			want = edit.Table()
		}
		for _, k := range keepers {
			k.rows()
		}
		for _, k := range append(keepers, newKeeper(t, backend)) {
			require.Equal(t, slices.Collect(want.Sorted), slices.Collect(k.rows().Sorted), "seed %d", seed)
		}
	}
}

func TestAFullRedisTakesAllButASyncThatGrows(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	backend := connect(t, server.URL)
	a := newKeeper(t, backend)
	a.sync(rowsOf("a", 1000))
	server.Do("config", "set", "maxmemory", 1)

	a.set("a1")
	_, err := a.Remove(t.Context(), "t", "a2")
	require.NoError(t, err)
	_, err = a.Sync(t.Context(), "t", rowsOf("a", 1001), tables.SyncOptions{})
	require.ErrorContains(t, err, "OOM")
	assert.Equal(t, 999, newKeeper(t, backend).rows().Len())

	a.sync(rowsOf("a", 10))
	assert.Equal(t, 10, newKeeper(t, backend).rows().Len())
	assert.Less(t, server.Do("memory", "usage", "rls:table:t", "samples", 0).Val(), int64(50_000), "it frees the memory")
}

func TestAWriterThatStopsHalfwayChangesNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	backend := connect(t, server.URL)
	const key = "rls:table:t"
	a := newKeeper(t, backend)
	a.sync(rowsOf("a", 3))
	fields := server.Do("hlen", key).Val().(int64)

	dead, err := a.Hold(t.Context(), "t")
	require.NoError(t, err)
	for range 50 {
		require.NoError(t, dead.Put(t.Context(), string(table.Removal("a0")), false))
	}
	assert.Equal(t, 3, newKeeper(t, backend).rows().Len())
	_, err = a.Hold(t.Context(), "t")
	require.ErrorIs(t, err, tables.ErrBusy)

	server.Do("hset", key, "steps", 49, "put", 49) // As a failover may leave it.
	_, err = dead.Commit(t.Context(), "{}", false)
	require.ErrorIs(t, err, tables.ErrBusy)

	server.Do("hset", key, "until", 1)
	a.set("next")
	require.ErrorIs(t, dead.Put(t.Context(), "late", false), tables.ErrBusy)
	assert.Equal(t, 4, newKeeper(t, backend).rows().Len())
	assert.Equal(t, fields+1, server.Do("hlen", key).Val())
}

func TestAStepThatIsSentTwiceIsMadeOnce(t *testing.T) {
	t.Parallel()
	shared := connect(t, redistest.Start(t).URL).Tables()
	held, err := shared.Hold(t.Context(), "t")
	require.NoError(t, err)
	w := held.(*tableWriter)
	again := *w
	for _, each := range []*tableWriter{w, &again} {
		require.NoError(t, each.Put(t.Context(), "piece", false))
		require.NoError(t, orBusy(each.step(t.Context(), "hold")))
	}
	for _, each := range []*tableWriter{w, &again} {
		head, err := each.Commit(t.Context(), "summary", true)
		require.NoError(t, err)
		assert.Equal(t, tables.Head{First: 1, Last: 1, Summary: "summary", Held: true}, head)
	}
}

func TestASyncThatRedisHasNoRoomForIsUndone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--maxmemory", "5mb")
	backend := connect(t, server.URL)
	a := newKeeper(t, backend)
	a.sync(rowsOf("a", 3))
	_, err := a.Sync(t.Context(), "t", rowsOf("a", 6000), tables.SyncOptions{})
	require.ErrorContains(t, err, "OOM")
	require.NoError(t, backend.decide(take("a", 1, 1)).Err)
	a.set("next")
	assert.Equal(t, 4, newKeeper(t, backend).rows().Len())
}

func TestRowsThatExpiredLongAgoAreRemoved(t *testing.T) {
	t.Parallel()
	backend := connect(t, redistest.Start(t).URL)
	a, edit := newKeeper(t, backend), new(table.Table).Edit()
	for _, days := range []int{6, 8} {
		edit.Apply(table.Row{Value: fmt.Sprint(days), Expires: time.Now().AddDate(0, 0, -days)}.Record())
	}
	a.sync(edit.Table())
	a.set("new")
	var values []string
	for row := range newKeeper(t, backend).rows().Sorted {
		values = append(values, row.Value)
	}
	assert.Equal(t, []string{"6", "new"}, values)
}

func TestOnlyRulesWithTablesCostRedisAnything(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	backend := connect(t, server.URL)
	k := newKeeper(t, backend)
	k.Use([]string{"file"}, table.Set{}.With("file", rowsOf("a", 1)))
	assert.False(t, k.Starting())
	ctx, stop := context.WithCancel(t.Context())
	stop()
	k.Run(ctx)
	assert.Zero(t, server.Calls("hget"))

	newKeeper(t, backend).sync(rowsOf("a", 3))
	k = newKeeper(t, backend)
	k.Use([]string{"t", "never-written"}, table.Set{})
	assert.True(t, k.Starting())
	assert.True(t, k.inForce.Load().AnyUnread())
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { k.Run(t.Context()) })
	testenv.Eventually(t, "the tables to be read", func() bool { return !k.Starting() })
	assert.False(t, k.inForce.Load().AnyUnread())
}
