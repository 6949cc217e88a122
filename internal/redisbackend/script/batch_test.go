package script

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

func TestACallsWorkDoesNotGrowWithTheLengthOfALog(t *testing.T) {
	s := startServer(t)
	work := func(length float64) (commands, replied int) {
		op := take(fmt.Sprint(length))
		op.Terms = algo.Terms{Algorithm: algo.SlidingLog, Amount: 10_000, Capacity: 10_000, Period: 1000e6, Cost: length / 100, Need: 1}
		for i := range 110 {
			s.run(start.Add(time.Duration(i)*10*time.Second), callOf(op))
		}
		op.Cost = 1
		batch, c := Batch{Clock: start.Add(1091 * time.Second), Virtual: true}, callOf(op)
		batch.Add(c.ops, c.others, c.results)
		require.NoError(t, s.ConfigResetStat(t.Context()).Err())
		reply, err := s.Do(t.Context(), batch.AppendArgs(nil, "")...).Text()
		require.NoError(t, err)
		_, err = batch.Resolve(reply)
		require.NoError(t, err)
		assert.InDelta(t, 10_000-length-1, c.results[0].Left, 0)

		stats := s.InfoMap(t.Context(), "stats", "commandstats").Val()
		assert.NotContains(t, stats["Commandstats"], "cmdstat_get")
		assert.NotContains(t, stats["Commandstats"], "cmdstat_set")
		commands, err = strconv.Atoi(stats["Stats"]["total_commands_processed"])
		require.NoError(t, err)
		return commands, len(reply)
	}
	for _, length := range []float64{400, 9000} {
		commands, replied := work(length)
		assert.LessOrEqual(t, commands, 10, length)
		assert.Less(t, replied, 100, length)
	}
}

func TestRedisPicksTheCalendarWindowByItsOwnClock(t *testing.T) {
	s := startServer(t)
	hour := func(n int) time.Time { return start.Add(time.Duration(n) * time.Hour) }
	for now, end := range map[int]int{4: 5, 5: 28, 27: 28, 28: 53, 52: 53, 53: 72} {
		c := take(strconv.Itoa(now))
		c.Algorithm, c.Period = algo.FixedWindow, 24*3600e6
		c.Boundaries = [3]float64{store.Instant(hour(5)), store.Instant(hour(28)), store.Instant(hour(53))}
		asked := callOf(c)
		_, keys := s.run(hour(now), asked)
		assert.InDelta(t, store.Instant(hour(end)), decodeState(keys[0].value, c.Algorithm).At, 0, "Lua at hour %d", now)
		assert.Equal(t, hour(end).Sub(hour(now)), asked.results[0].Reset, "Go at hour %d", now)
	}
}

func TestABatchReadsAndWritesAHotCounterOnce(t *testing.T) {
	s := startServer(t)
	calls := make([]*call, 100)
	for i := range calls {
		calls[i] = callOf(take("hot"))
	}
	batch := Batch{}
	for _, c := range calls {
		batch.Add(c.ops, c.others, c.results)
	}
	reply, err := s.Do(t.Context(), batch.AppendArgs(nil, "")...).Text()
	require.NoError(t, err)
	_, err = batch.Resolve(reply)
	require.NoError(t, err)
	for i, c := range calls {
		assert.Equal(t, i < 2, c.results[0].Fits, i)
	}
	stats := s.Info(t.Context(), "commandstats").Val()
	assert.Contains(t, stats, "cmdstat_get:calls=1,")
	assert.Contains(t, stats, "cmdstat_set:calls=1,")
}

// This goes by Redis's own clock, since only then does a script keep an expiry.
func TestAWindowKeepsItsExpiryUntilSomethingOutlastsIt(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	s := startServer(t)
	for _, algorithm := range []algo.Algorithm{algo.FixedWindow, algo.SlidingCounter} {
		op, other := take(algorithm.String()), take("other")
		op.Algorithm, op.Period, op.Capacity = algorithm, store.Micros(century/10), 4
		life := func(requests ...[]store.Op) time.Duration {
			batch := Batch{}
			for _, ops := range requests {
				batch.Add(ops, store.Tally{}, nil)
			}
			require.NoError(t, s.Do(t.Context(), batch.AppendArgs(nil, "")...).Err())
			return s.PTTL(t.Context(), Key("", op.Counter)).Val()
		}
		first := life([]store.Op{op}, []store.Op{other}, []store.Op{op})
		require.Positive(t, first)
		assert.InDelta(t, first, life([]store.Op{op}), float64(time.Minute))

		reset := op
		reset.Kind = store.Clear
		assert.InDelta(t, first, life([]store.Op{reset}, []store.Op{op}), float64(time.Minute))

		op.Cost, op.Need, op.Cooldown = 4, 4, store.Micros(century)
		assert.InDelta(t, century, life([]store.Op{op}), float64(time.Minute))
	}
}

func TestTheLargestCallFitsInOneScript(t *testing.T) {
	checks := make([]store.Op, limits.MaxDescriptors*limits.MaxLimitsPerRule)
	for i := range checks {
		checks[i] = take(strconv.Itoa(i))
	}
	s := startServer(t)
	_, keys := s.run(start, callOf(checks...))
	assert.InDelta(t, 1, decodeState(keys[len(checks)-1].value, algo.TokenBucket).Used, 0)

	for i := range checks {
		checks[i].Request, checks[i].Lease = 1, 60e6
	}
	_, keys = s.run(start, callOf(checks...))
	assert.InDelta(t, 1, decodeReservation(keys[len(keys)-1].value).Held, 0)
}

func TestAValueThatIsNoneOfOursFailsNoCall(t *testing.T) {
	s := startServer(t)
	text, list, lone := take("text"), take("list"), take("lone")
	require.NoError(t, s.LPush(t.Context(), Key("", lone.Counter), "7").Err())
	require.NoError(t, s.Set(t.Context(), Key("", text.Counter), "7", 0).Err())
	require.NoError(t, s.LPush(t.Context(), Key("", list.Counter), "7").Err())
	_, keys := s.run(start, callOf(text), callOf(list))
	_, alone := s.run(start, callOf(lone))
	for _, key := range append(keys, alone...) {
		assert.InDelta(t, 1, decodeState(key.value, algo.TokenBucket).Used, 0)
	}
}

func TestAnUnexpectedReplyIsAnError(t *testing.T) {
	var batch Batch
	c := callOf(take("a"), take("b"))
	batch.Add(c.ops, c.others, c.results)
	for _, reply := range []string{"", "OK", "\x94\x01\x00\x01\x90", "\x94\x01\x00\x01\x91", "\x94\x01\x00\x01\x92\x01", "\x94\x01\x00\x00\x92\xc2\xc2"} {
		_, err := batch.Resolve(reply)
		assert.ErrorContains(t, err, "unexpected reply", "%q", reply)
	}

	batch.Reset()
	batch.Add(c.ops[:1], c.others, c.results[:1])
	for _, reply := range []string{"", "OK", string(appendDoubles(nil, 1, 0, 0))} {
		_, err := batch.Resolve(reply)
		assert.ErrorContains(t, err, "unexpected reply", "%q", reply)
	}
}
