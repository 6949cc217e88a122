package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/fleet/topups"
)

// topUp is override --add.
func (c *overrideCommand) topUp(ctx context.Context, args []string) error {
	target, err := c.target(args)
	if err != nil {
		return err
	}
	t, err := c.client().TopUp(ctx, admin.TopUpRequest{Target: target, Limit: c.limit, Add: c.add, ID: c.id})
	if err != nil {
		return apiError(err)
	}
	c.warn(t.Warning)
	return c.print(t, func(w io.Writer) {
		if t.Repeated {
			fmt.Fprintf(w, "%s: %s has been added already under this --id, so nothing has changed.\n", t.Text, t.Effect())
			return
		}
		fmt.Fprintf(w, "%s: %s, until %s.\n", t.Text, t.Effect(), t.Expires.Format(time.RFC3339))
		fmt.Fprintf(w, "To take it back: %s\n", c.commandLine("override", "--remove", t.ID))
	})
}

func (c *overrideCommand) printRemoved(t topups.TopUp) error {
	return c.print(admin.TopUps{TopUps: []topups.TopUp{t}, Total: 1}, func(w io.Writer) {
		fmt.Fprintf(w, "Removed the top-up of %s: %s.\n", t.Text, t.Effect())
	})
}
