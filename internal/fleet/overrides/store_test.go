package overrides

import (
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/board/boardtest"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type replica struct {
	*Store
	link *boardtest.Link
	logs *observer.ObservedLogs
}

// startTwo starts two replicas whose one rule refuses every user.
func startTwo(t *testing.T) (a, b replica) {
	shared, ended := board.NewMemory(), tables.NewOwn(nil, "ended", zap.NewNop(), nil)
	start := func() replica {
		e := engine.New(engine.Options{Store: membackend.New(10, nil)})
		e.SetRules(limits.NewRuleSet(&limits.Domain{Name: "shop", Rules: []*limits.Rule{
			{Key: "user", Limits: []*limits.Limit{{Rate: limits.Rate{Unit: limits.Year}, Cost: 1}}},
		}}))
		core, logs := observer.New(zap.InfoLevel)
		link := &boardtest.Link{Board: shared}
		r := replica{NewStore(link, ended, e, zap.New(core)), link, logs}
		go r.Run(t.Context())
		synctest.Wait()
		return r
	}
	return start(), start()
}

func entries(user string) []limits.Entry { return []limits.Entry{{Key: "user", Value: user}} }

func (r replica) allows(user string) bool {
	v := r.engine.Decide(&limits.Call{Domain: "shop", Descriptors: []limits.Descriptor{{Entries: entries(user)}}}, time.Now())
	return v.Code == engine.Allowed
}

func (r replica) set(t *testing.T, amount *uint64, ttl time.Duration) Override {
	o, err := r.Set(t.Context(), Override{Digest: limits.IdentifyDescriptor("shop", entries("u1")), Amount: amount}, ttl)
	require.NoError(t, err)
	return o
}

func (r replica) logged() (messages []string) {
	for _, entry := range r.logs.FilterFieldKey("effect").All() {
		messages = append(messages, entry.Message+": "+entry.ContextMap()["effect"].(string))
	}
	return messages
}

func TestAnOverrideSpreadsAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := startTwo(t)
		o := a.set(t, nil, time.Minute)
		assert.True(t, a.allows("u1"), "at once where it was set")

		time.Sleep(2*time.Second - time.Millisecond)
		assert.True(t, b.allows("u1"))
		assert.False(t, b.allows("u2"))
		require.Len(t, b.List(), 1)
		assert.Equal(t, o.ID, b.List()[0].ID)

		time.Sleep(time.Until(o.Expires))
		assert.False(t, a.allows("u1"))
		assert.False(t, b.allows("u1"))
		assert.Empty(t, b.List())
		synctest.Wait()
		assert.Equal(t, []string{"Override in force: no limit", "Override ended: no limit"}, b.logged())
	})
}

func TestAnOverrideIsReplacedAndRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := startTwo(t)
		a.set(t, nil, time.Hour)
		o := b.set(t, new(uint64(1)), time.Hour)
		time.Sleep(2 * time.Second)
		assert.Len(t, a.List(), 1)
		assert.Equal(t, []bool{true, false}, []bool{a.allows("u1"), a.allows("u1")})

		require.NoError(t, b.Remove(t.Context(), o.ID))
		assert.Empty(t, b.List())
		time.Sleep(2 * time.Second)
		assert.Equal(t, []string{"Override in force: no limit", "Override in force: amount 1", "Override ended: amount 1"}, a.logged())
	})
}

func TestKnownOverridesOutlastAnOutageButNotTheirTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _ := startTwo(t)
		o := a.set(t, nil, time.Minute)
		a.link.Cut.Store(true)
		time.Sleep(30 * time.Second)

		require.Error(t, a.Remove(t.Context(), o.ID))
		_, err := a.Set(t.Context(), Override{Digest: limits.IdentifyDescriptor("shop", entries("u2"))}, time.Hour)
		require.Error(t, err)
		assert.True(t, a.allows("u1"))
		assert.False(t, a.allows("u2"), "what could not be stored is not in force")

		time.Sleep(32 * time.Second)
		assert.False(t, a.allows("u1"))
		assert.Contains(t, a.logged(), "Override ended: no limit")
	})
}

func TestAnUnreadableNoteCancelsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := startTwo(t)
		a.set(t, nil, time.Minute)
		require.NoError(t, a.link.Post(t.Context(), board.Note{Name: "junk", Body: []byte("{"), TTL: time.Hour}))
		time.Sleep(2 * time.Second)
		assert.Len(t, b.List(), 1)
		assert.Equal(t, 1, b.logs.FilterMessageSnippet("Cannot understand a stored override").Len())
	})
}

func TestAFullBoardIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _ := startTwo(t)
		set := func(user int) error {
			_, err := a.Set(t.Context(), Override{Digest: limits.IdentifyDescriptor("shop", entries(strconv.Itoa(user)))}, time.Minute)
			return err
		}
		for user := range board.MaxNotes {
			require.NoError(t, set(user))
		}
		for range 3 {
			require.ErrorIs(t, set(board.MaxNotes), board.ErrFull)
			time.Sleep(10 * time.Second)
		}
		assert.Equal(t, 1, a.logs.FilterMessageSnippet("Cannot store an override").FilterFieldKey("error").Len())

		time.Sleep(time.Minute)
		require.NoError(t, set(board.MaxNotes))
		assert.Equal(t, 1, a.logs.FilterMessage("Overrides are stored again").Len())
	})
}

func TestAnOverrideThatWasStoredWithItsSecretIsShownMasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := startTwo(t)
		d := &limits.Descriptor{Entries: []limits.Entry{{Key: "api_key", Value: "sk-live-0123456789"}}}
		_, err := a.Set(t.Context(), Override{Text: desc.Whole("shop", d), Digest: d.ID("shop")}, time.Hour)
		require.NoError(t, err)
		time.Sleep(2 * time.Second)
		require.Len(t, b.List(), 1)
		assert.Contains(t, b.List()[0].Args, "shop api_key=...6789:")
		assert.Equal(t, d.Entries, b.List()[0].forEngine().Entries)
		assert.NotContains(t, fmt.Sprint(b.logs.All()), "sk-live")
	})
}
