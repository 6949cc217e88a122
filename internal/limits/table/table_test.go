package table_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits/table"
)

var noon = time.Date(2040, time.January, 1, 12, 0, 0, 0, time.UTC)

func tableOf(rows ...table.Row) *table.Table {
	edit := new(table.Table).Edit()
	for _, row := range rows {
		edit.Apply(row.Record())
	}
	return edit.Table()
}

func byValue(t *table.Table) map[string]table.Row {
	rows := map[string]table.Row{}
	for row := range t.All {
		rows[row.Value] = row
	}
	return rows
}

func TestATableIsAMapThatLaterEditsLeaveAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	current, model := new(table.Table), map[string]table.Row{}
	for range 20 {
		old, oldModel, edit := current, maps.Clone(model), current.Edit()
		for range 500 {
			value := fmt.Sprint("c", random.IntN(2000))
			_, had := model[value]
			record := table.Removal(value)
			if delete(model, value); random.IntN(4) > 0 {
				model[value] = table.Row{Value: value, Group: []string{"", "pro"}[random.IntN(2)]}.WithAmount("month", random.Uint64N(3))
				record = model[value].Record()
			}
			require.Equal(t, had, edit.Apply(record))
		}
		current = edit.Table()
		require.Equal(t, model, byValue(current))
		require.Equal(t, len(model), current.Len())
		require.Equal(t, oldModel, byValue(old))

		replayed := old.Edit()
		for record := range old.ChangesTo(current) {
			replayed.Apply(record)
		}
		require.Equal(t, current.Digest(), replayed.Table().Digest())
		require.Equal(t, current.Digest(), tableOf(slices.Collect(maps.Values(model))...).Digest())
		require.NotEqual(t, current.Digest(), old.Digest())
	}
}

func TestAnAddressHasTheRowOfTheNarrowestRangeInForce(t *testing.T) {
	rows := tableOf(
		table.Row{Value: "10.0.0.0/8"}, table.Row{Value: "10.1.0.0/16", Expires: noon}, table.Row{Value: "10.1.2.3"},
		table.Row{Value: table.Canonical("2001:DB8:0::/32")}, table.Row{Value: "a.b"},
	)
	for value, want := range map[string]string{
		"10.1.2.3": "10.1.2.3", "10.1.2.3/32": "10.1.2.3", "::ffff:10.1.2.3": "10.1.2.3", "10.1.2.4": "10.1.0.0/16", "10.1.2.0/24": "10.1.0.0/16",
		"10.2.0.1": "10.0.0.0/8", "10.0.0.0/7": "", "11.0.0.1": "", "2001:db8::1": "2001:db8::/32", "a.b": "a.b", "A.B": "", "": "",
	} {
		row, _ := rows.Find(value, noon.Add(-time.Millisecond))
		assert.Equal(t, want, row.Value, value)
	}
	row, _ := rows.Find("10.1.2.4", noon)
	assert.Equal(t, "10.0.0.0/8", row.Value)
}

// Redis holds records and digests, so neither may change.
func TestTheStoredFormIsFixed(t *testing.T) {
	row := table.Row{Value: "acme", Group: "pro", Expires: time.UnixMilli(300)}.WithAmount("Month", 5).WithAmount("a", 128)
	assert.Equal(t, table.Record("\x04acme\x11\x03pro\xac\x02\x01a\x80\x01\x05month\x05"), row.Record())
	assert.Equal(t, table.Record("\x04acme\x00"), table.Removal("acme"))
	assert.Equal(t, xxhash.Sum64String(string(row.Record())), tableOf(row).Digest())

	for length := 1; length < len(row.Record()); length++ {
		_, _, err := table.Cut(string(row.Record()[:length]))
		assert.Error(t, err, length)
	}
}
