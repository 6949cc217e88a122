package tables

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/limits/table"
)

// edited returns the contents after one more edit.
func edited(c *contents, record table.Record, stamp int64) *contents {
	next, rows, stamps := *c, c.rows.Edit(), c.stamps.Edit()
	rows.Apply(record)
	stamps.Apply(stampRow(record.Value(), stamp))
	next.rows, next.stamps, next.Stamp = rows.Table(), latestStamps(stamps.Table()), stamp
	next.Version.Edits++
	return &next
}

func TestARowStaysRemovedWhenItsStampIsForgotten(t *testing.T) {
	backup := edited(nothing, table.Row{Value: "blocked"}.Record(), 1)
	own := edited(backup, table.Removal("blocked"), 2)
	for i := range 2 * keptStamps {
		own = edited(own, table.Row{Value: strconv.Itoa(i)}.Record(), int64(3+i))
	}
	assert.Equal(t, keptStamps+1, own.stamps.Len())
	assert.Zero(t, stampOf(own.stamps, "blocked"))

	merged := merge(edited(backup, table.Row{Value: "after the restore"}.Record(), 1e6), own)
	_, blocked := merged.rows.Get("blocked")
	_, added := merged.rows.Get("after the restore")
	assert.False(t, blocked)
	assert.True(t, added)
	assert.Same(t, merged, merge(merged, backup), "a stale copy adds nothing")
}
