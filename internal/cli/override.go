package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/desc"
	"envoy-rls/internal/fleet/overrides"
	"envoy-rls/internal/fleet/topups"
	"envoy-rls/internal/limits"
)

type overrideCommand struct {
	*onCall
	amount, add             uint64
	unlimited, list, remove bool
	limit, id               string
	lasts                   time.Duration
}

func newOverrideCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "override DOMAIN DESC (--amount N --for DURATION | --unlimited --for DURATION | --add N)",
		Short: "Change one descriptor's limit for a while",
		Long: `Give one descriptor another amount, or no limit, for a while. The override reaches every replica
within two seconds and ends by itself. Of two for the same limit, the later wins. Where descriptors share
a counter, a greater amount is for all of them; a lower one, 0 and --unlimited are for this one alone.

--add is a top-up: it raises the amount of a fixed window until that window ends. Top-ups add up.`,
		Example: `  envoy-rls override shop user=user-42 --unlimited --for 1h
  envoy-rls override shop plan=pro,api_key=k1 --limit month --amount 2000000 --for 72h
  envoy-rls override shop user=user-42 --amount 0 --for 10m    # refuse every call
  envoy-rls override shop customer=acme --limit month --add 50000 --id payment-1207
  envoy-rls override --list
  envoy-rls override --remove shop user=user-42
  envoy-rls override --remove 5c1f09e7a2b4d863                 # an ID from --list`,
	}
	c := &overrideCommand{onCall: newOnCall(cmd, p).withTarget().withAuthor()}
	flags := cmd.Flags()
	flags.Uint64Var(&c.amount, "amount", 0, "allow `N` in each of the limit's periods; a burst changes in proportion")
	flags.Uint64Var(&c.add, "add", 0, "allow `N` more until the limit's fixed window ends")
	flags.StringVar(&c.id, "id", "", "with --add, `text` such as a payment's ID, for which the top-up is made only once")
	flags.BoolVar(&c.unlimited, "unlimited", false, "let every call pass, uncounted")
	flags.Var((*durationFlag)(&c.lasts), "for", fmt.Sprintf("how long it lasts, such as 90s, 2h or 7d; at most %dd", admin.MaxOverrideDays))
	flags.StringVar(&c.limit, "limit", "", "the `name` of the limit to change, if the rule has several")
	flags.BoolVar(&c.list, "list", false, "list the overrides and top-ups in force")
	flags.BoolVar(&c.remove, "remove", false, "end the override or top-up with this ID, or the overrides of DOMAIN DESC")
	cmd.MarkFlagsOneRequired("amount", "unlimited", "add", "list", "remove")
	cmd.MarkFlagsMutuallyExclusive("amount", "unlimited", "add", "list", "remove")
	cmd.MarkFlagsMutuallyExclusive("for", "add", "list", "remove")
	cmd.RunE = c.run
	return cmd
}

func (c *overrideCommand) run(cmd *cobra.Command, args []string) error {
	switch ctx := cmd.Context(); {
	case cmd.Flags().Changed("id") && (c.id == "" || !cmd.Flags().Changed("add")):
		return misuse("--id goes with --add, and cannot be empty")
	case c.list && len(args) == 0:
		return c.printList(ctx)
	case c.list:
		return misuse("--list takes no arguments")
	case c.remove && len(args) == 1:
		return c.removeID(ctx, args[0])
	case len(args) != 2:
		return misuse("want the arguments DOMAIN and DESC")
	case c.remove:
		return c.removeAllOf(ctx, args)
	case cmd.Flags().Changed("add"):
		return c.topUp(ctx, args)
	case !cmd.Flags().Changed("for"):
		return misuse("say how long the override lasts, as with --for 1h")
	default:
		return c.set(ctx, args)
	}
}

func (c *overrideCommand) set(ctx context.Context, args []string) error {
	target, err := c.target(args)
	if err != nil {
		return err
	}
	request := admin.OverrideRequest{Target: target, Limit: c.limit, Unlimited: c.unlimited, For: c.lasts.String()}
	if !c.unlimited {
		request.Amount = &c.amount
	}
	o, err := c.client().SetOverride(ctx, request)
	if err != nil {
		return apiError(err)
	}
	return c.print(o, func(w io.Writer) {
		fmt.Fprintf(w, "%s: %s, ends in %v.\n", o.Text, o.Effect(), c.lasts)
		if len(o.SharedWith) > 0 {
			fmt.Fprintln(w, "The counter is shared, so the raise is for all who count on it, under these rules:")
			for _, rule := range o.SharedWith {
				fmt.Fprintf(w, "  %s\n", desc.Printable(rule))
			}
		}
		fmt.Fprintf(w, "To end it sooner: %s\n", c.commandLine("override", "--remove", o.ID))
		if c.token != "" {
			fmt.Fprintln(w, "That needs the admin token too.")
		}
	})
}

func (c *overrideCommand) printList(ctx context.Context) error {
	answer, err := c.client().Overrides(ctx)
	if err != nil {
		return err
	}
	added, err := c.client().TopUps(ctx)
	if err != nil {
		return err
	}
	c.warn(cmp.Or(answer.Warning, added.Warning))
	if added.Total > len(added.TopUps) {
		c.warn(fmt.Sprintf("only %d of %d top-ups are listed; inspect shows those of one descriptor", len(added.TopUps), added.Total))
	}
	both := struct {
		admin.Overrides
		TopUps []topups.TopUp `json:"top_ups,omitempty"`
	}{answer, added.TopUps}
	return c.print(both, func(w io.Writer) {
		if len(answer.Overrides)+added.Total == 0 {
			fmt.Fprintln(w, "No overrides.")
			return
		}
		columns(w, func(w io.Writer) {
			fmt.Fprintln(w, "ID\tENDS IN\tEFFECT\tDOMAIN DESC")
			for _, o := range answer.Overrides {
				fmt.Fprintf(w, "%s\t%v\t%s\t%s\n", o.ID, endsIn(o.Expires), o.Effect(), o.Text)
			}
			for _, t := range added.TopUps {
				fmt.Fprintf(w, "%s\t%v\t%s\t%s\n", t.ID, endsIn(t.Expires), t.Effect(), t.Text)
			}
		})
	})
}

// removeAllOf goes by IDs, so it also finds overrides whose values are hidden or whose rule is gone.
func (c *overrideCommand) removeAllOf(ctx context.Context, args []string) error {
	descriptors, err := parseDescriptors(args[1:])
	if err != nil {
		return err
	}
	all, err := c.client().Overrides(ctx)
	if err != nil {
		return err
	}
	c.warn(all.Warning)
	entries := descriptors[0].Entries
	ids := c.idsOf(all, args[0], entries)
	if without := (*limits.Domain)(nil).Phased(descriptors[0]).Entries; ids == nil && len(without) < len(entries) {
		// Only the rules know whether the last entry reserves or settles, or is an ordinary one that a rule names.
		e, err := c.client().Explain(ctx, admin.Target{Domain: args[0], Descriptor: limits.FormatEntries(entries)})
		if err != nil {
			return apiError(err)
		}
		if len(e.Descriptors) > 0 && e.Descriptors[0].Phase != "" {
			ids = c.idsOf(all, args[0], without)
		}
	}
	if ids == nil {
		return fmt.Errorf("there is no such override; see %s", c.commandLine("override", "--list"))
	}
	return c.removeIDs(ctx, ids)
}

func (c *overrideCommand) idsOf(all admin.Overrides, domain string, entries []limits.Entry) (ids []string) {
	digests := limits.PossibleIDs(domain, entries)
	for _, o := range all.Overrides {
		names := func(digest limits.DescriptorID) bool { return o.ID == overrides.ID(digest, o.Limit) }
		if slices.ContainsFunc(digests, names) && (c.limit == "" || c.limit == o.Limit) {
			ids = append(ids, o.ID)
		}
	}
	return ids
}

// removeID removes an override or, if none has the ID, a top-up.
func (c *overrideCommand) removeID(ctx context.Context, id string) error {
	err := c.removeIDs(ctx, []string{id})
	if !notFound(err) {
		return err
	}
	t, errTopUp := c.client().RemoveTopUp(ctx, id)
	switch {
	case notFound(errTopUp):
		return err
	case errTopUp != nil:
		return errTopUp
	}
	return c.printRemoved(t)
}

func notFound(err error) bool {
	refusal, ok := errors.AsType[*admin.Error](err)
	return ok && refusal.Status == http.StatusNotFound
}

func (c *overrideCommand) removeIDs(ctx context.Context, ids []string) error {
	var removed admin.Overrides
	for _, id := range ids {
		o, err := c.client().RemoveOverride(ctx, id)
		if err != nil {
			return apiError(err)
		}
		removed.Overrides = append(removed.Overrides, o)
	}
	return c.print(removed, func(w io.Writer) {
		for _, o := range removed.Overrides {
			fmt.Fprintf(w, "Removed the override of %s: %s.\n", o.Text, o.Effect())
		}
	})
}

func endsIn(expires time.Time) time.Duration {
	return max(time.Until(expires), 0).Round(time.Second)
}
