package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/desc"
	"envoy-rls/internal/telemetry/top"
)

type topAnswer struct {
	WindowSeconds int64     `json:"window_seconds"`
	Replicas      int       `json:"replicas"`
	Warning       string    `json:"warning,omitempty"`
	Keys          []top.Row `json:"keys"`
}

type topCommand struct {
	*onCall
	shadow, unmatched bool
	rows              uint
	since             time.Duration
}

func newTopCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "List the most refused keys across all replicas",
		Long: `List the keys that were refused most in the last five minutes, or up to an hour, over all replicas.
The last column can be pasted after inspect, reset and override. For a shared counter it is a pattern.`,
		Example: `  envoy-rls top
  envoy-rls top --since 1h
  envoy-rls top --shadow       # whom a trial limit would hit
  envoy-rls top --unmatched    # why is nothing limited?`,
		Args: cobra.NoArgs,
	}
	c := &topCommand{onCall: newOnCall(cmd, p)}
	cmd.Flags().BoolVar(&c.shadow, "shadow", false, "list what shadow limits would have refused")
	cmd.Flags().BoolVar(&c.unmatched, "unmatched", false, "list the kinds of descriptor that matched no rule")
	cmd.Flags().UintVarP(&c.rows, "rows", "n", 20, fmt.Sprintf("how many keys to list; at most %d are known", top.MaxKeys))
	c.since = top.Window
	cmd.Flags().Var((*durationFlag)(&c.since), "since", "how far to look back, at most 1h")
	cmd.MarkFlagsMutuallyExclusive("shadow", "unmatched")
	cmd.RunE = c.run
	return cmd
}

func (c *topCommand) run(cmd *cobra.Command, _ []string) error {
	all, err := c.client().Top(cmd.Context(), c.since)
	if err != nil {
		return apiError(err)
	}
	c.warn(all.Warning)
	what, keys := c.choose(all)
	answer := topAnswer{all.WindowSeconds, all.Replicas, all.Warning, keys[:min(uint(len(keys)), c.rows)]}
	return c.print(answer, func(w io.Writer) {
		span := plural(int(all.WindowSeconds), "second")
		if all.WindowSeconds%60 == 0 {
			span = plural(int(all.WindowSeconds/60), "minute")
		}
		scope := fmt.Sprintf("in the last %s, on %s", span, plural(all.Replicas, "replica"))
		if len(keys) == 0 {
			fmt.Fprintf(w, "No %s %s.\n", what, scope)
			return
		}
		fmt.Fprintf(w, "Most %s %s:\n", what, scope)
		columns(w, func(w io.Writer) { c.printKeys(w, answer.Keys) })
	})
}

func (c *topCommand) choose(all admin.Top) (what string, keys []top.Row) {
	switch {
	case c.shadow:
		return "shadow refusals", all.Shadow
	case c.unmatched:
		return "unmatched descriptors", all.Unmatched
	default:
		return "refusals", all.Refused
	}
}

func (c *topCommand) printKeys(w io.Writer, keys []top.Row) {
	if c.unmatched {
		fmt.Fprintln(w, "COUNT\tLAST\tDOMAIN DESC (a recent example)")
	} else {
		fmt.Fprintln(w, "COUNT\tLAST\tREASON\tLIMIT\tDOMAIN DESC")
	}
	for _, k := range keys {
		fmt.Fprintf(w, "%d\t%v ago\t", k.Count, max(time.Since(k.LastSeen), 0).Truncate(time.Second))
		if !c.unmatched {
			fmt.Fprintf(w, "%s\t%s (%s)\t", k.Reason, desc.Printable(k.Limit), k.Rate)
		}
		switch {
		case k.Shared:
			fmt.Fprintf(w, "%s (shared by all that match)\n", desc.Text{Domain: k.Domain, Descriptor: k.Descriptor})
		case k.Hidden && !c.unmatched:
			fmt.Fprintf(w, "%s (id %s)\n", k.Text, k.ID)
		default:
			fmt.Fprintln(w, k.Text)
		}
	}
}
