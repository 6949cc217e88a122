package tables

import (
	"context"

	"go.uber.org/zap"

	"envoy-rls/internal/limits/table"
)

// Own is a table of [table.Note]s that the service keeps for itself. It is stored as any other, and so outlasts a loss of the
// store's data as long as a replica has it. No rule or command can name it, and it is read only when its owner asks.
// It is safe for concurrent use.
type Own struct{ mirror *mirror }

// NewOwn returns a table that is yet to be read. The store is nil for a replica that is alone. changed, if not nil, is told of
// each change of the rows, one at a time.
func NewOwn(store Store, name string, log *zap.Logger, changed func(*table.Table)) *Own {
	o := new(Own)
	o.mirror = newMirror(store, "."+name, log, 0, func() {
		if changed != nil {
			changed(o.Rows())
		}
	})
	return o
}

// Rows returns this replica's copy, which is empty until it has been read.
func (o *Own) Rows() *table.Table {
	if own := o.mirror.current.Load(); own != nil {
		return own.rows
	}
	return nothing.rows
}

// Refresh reads the table's changes, and puts back what the store has lost. A failure is also logged.
func (o *Own) Refresh(ctx context.Context) error {
	if err := o.mirror.takeTurn(ctx); err != nil {
		return err
	}
	defer o.mirror.endTurn()
	return o.mirror.poll(ctx)
}

// Edit sets and removes the rows that plan gives, after all earlier changes. plan may be called more than once.
func (o *Own) Edit(ctx context.Context, plan func(*table.Table) ([]table.Record, error)) error {
	return o.mirror.write(ctx, false, func(old *table.Table) (change, error) {
		records, err := plan(old)
		if err != nil {
			return change{}, err
		}
		return edit(old, o.mirror.longExpired(old), records...)
	})
}
