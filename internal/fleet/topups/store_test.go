package topups

import (
	"encoding/binary"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/limits/table"
)

func order(customer int) Order {
	o := Order{Start: time.Now(), End: time.Now().Add(30 * 24 * time.Hour), Add: 5, Limit: "month", ID: "payment"}
	o.Text = desc.Text{Domain: "saas", Descriptor: "customer=" + strconv.Itoa(customer)}
	binary.BigEndian.PutUint64(o.Counter[:], uint64(customer))
	return o
}

func newStore() *Store { return NewStore(nil, engine.New(engine.Options{}), zap.NewNop()) }

func TestAnIDOutlastsItsTopUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		_, err := s.Add(t.Context(), order(1))
		require.NoError(t, err)
		time.Sleep(399 * 24 * time.Hour)
		_, err = s.Add(t.Context(), order(2))
		require.NoError(t, err)
		assert.Equal(t, 1, s.index.Load().sums.Len(), "the first has been pruned")

		_, err = s.Add(t.Context(), order(1))
		require.ErrorIs(t, err, ErrMade)
	})
}

func TestAHundredThousandAreInForce(t *testing.T) {
	const many = 100_000
	s := newStore()
	var records []table.Record
	for customer := range many {
		o := order(customer)
		record, err := (&TopUp{strconv.Itoa(customer), label{o.Text, o.Limit}, o.Add, o.End, o.Counter}).record(o.End)
		require.NoError(t, err)
		records = append(records, record)
	}
	require.NoError(t, s.stored.Edit(t.Context(), func(*table.Table) ([]table.Record, error) { return records, nil }))
	_, err := s.Add(t.Context(), order(7))
	require.NoError(t, err)

	added := func(counter limits.CounterID) uint64 { return s.index.Load().Added(counter, algo.Move{}, time.Now()) }
	assert.Equal(t, []uint64{10, 5, 0}, []uint64{added(order(7).Counter), added(order(many - 1).Counter), added(order(many).Counter)})
	listed, all := s.List()
	assert.Len(t, listed, MaxListed)
	assert.Equal(t, many+1, all)
	assert.Less(t, s.stored.Rows().Bytes(), table.MaxBytes/8, "those of earlier windows have room beside them")
}
