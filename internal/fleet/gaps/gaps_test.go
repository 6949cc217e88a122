package gaps

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"envoy-rls/internal/fleet/tables"
)

func TestWhatOneReplicaDropsAllKnow(t *testing.T) {
	log := zap.NewNop()
	shared := tables.NewOwn(nil, "gaps", log, nil)
	a, b := New(shared, nil, log), New(shared, nil, log)
	midnight := time.Now().Truncate(24 * time.Hour)
	at := func(hour int) time.Time { return midnight.Add(time.Duration(hour) * time.Hour) }
	partial := func(r *Record, start, end int) bool {
		spans, err := r.Read(t.Context())
		require.NoError(t, err)
		return spans.Overlap(at(start), at(end))
	}

	a.Add(at(2), at(3))
	assert.True(t, partial(a, 0, 24), "at once where it was dropped")
	a.Flush(t.Context())
	b.Add(at(3), at(4))
	b.Add(at(9), at(9))
	b.Flush(t.Context())

	assert.Equal(t, 2, shared.Rows().Len())
	for window, want := range map[[2]int]bool{{1, 2}: false, {2, 3}: true, {4, 5}: true, {5, 9}: false, {9, 10}: true, {10, 11}: false} {
		assert.Equal(t, want, partial(a, window[0], window[1]), window)
	}
}

func TestPastTheBoundTheOldestSpansAreJoined(t *testing.T) {
	var spans Spans
	for i := range int64(maxSpans + 5) {
		spans = spans.with(Span{10 * i, 10*i + 1})
	}
	assert.Len(t, spans, maxSpans)
	assert.Equal(t, Spans{{0, 51}, {60, 61}}, spans[:2])
}

func TestAFloodOfLossesIsOneSpan(t *testing.T) {
	log := zap.NewNop()
	r := New(tables.NewOwn(nil, "gaps", log, nil), nil, log)
	for ms := int64(5000); ms <= 9000; ms += 2 {
		r.Add(time.UnixMilli(ms), time.UnixMilli(ms))
	}
	r.Add(time.UnixMilli(10_000), time.UnixMilli(10_001))
	r.Add(time.UnixMilli(1000), time.UnixMilli(2000))
	assert.Equal(t, Spans{{1000, 2000}, {5000, 9000}, {10_000, 10_001}}, r.waiting())
}
