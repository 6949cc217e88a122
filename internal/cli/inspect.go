package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits/algo"
)

func newInspectCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect DOMAIN DESC",
		Short: "Show a descriptor's live counters",
		Long: `Show what is left of each limit of one descriptor, and its overrides. It spends nothing.
The exit code is 1 if the descriptor matches no rule.`,
		Example: `  envoy-rls inspect shop user=user-42
  envoy-rls inspect --json shop plan=pro,api_key=k1`,
		Args: cobra.ExactArgs(2),
	}
	c := newOnCall(cmd, p).withTarget()
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		answer, err := c.counters(admin.Client.Inspect, args)
		if err != nil {
			return err
		}
		return c.answer(answer.Outcome != engine.Unmatched.String(), answer, func(w io.Writer) { printInspection(w, answer) })
	}
	return cmd
}

func printInspection(w io.Writer, in admin.Inspection) {
	fmt.Fprintf(w, "%s: %s\n", in.Text, in.Outcome)
	for _, hint := range in.Hints {
		fmt.Fprintf(w, "  %s\n", hint)
	}
	if len(in.Counters) > 0 {
		columns(w, func(w io.Writer) {
			fmt.Fprintln(w, "LIMIT\tRATE\tALGORITHM\tLEFT\tFULL IN\tSTATE\tID")
			for _, c := range in.Counters {
				rate, left := c.Rate, fmt.Sprintf("%d of %d", c.Remaining, c.Capacity)
				if c.Uncapped {
					rate, left = "unlimited", "-"
				}
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%v\t%s\t%s\n",
					desc.Printable(c.Limit), rate, c.Algorithm, left, secondsOf(c.ResetIn), counterState(c), c.ID)
			}
		})
	}
	for _, c := range in.Counters {
		if notes := counterNotes(c); len(notes) > 0 {
			fmt.Fprintf(w, "%s: %s.\n", desc.Printable(c.Limit), strings.Join(notes, ", "))
		}
	}
	for _, o := range in.Overrides {
		fmt.Fprintf(w, "Override %s: %s, ends in %v.\n", o.ID, o.Effect(), endsIn(o.Expires))
	}
	for _, t := range in.TopUps {
		fmt.Fprintf(w, "Top-up %s: %s, ends in %v.\n", t.ID, t.Effect(), endsIn(t.Expires))
	}
}

func counterNotes(c admin.Counter) (notes []string) {
	note := func(what string, n int64) {
		if n > 0 {
			notes = append(notes, fmt.Sprint(what, " ", n))
		}
	}
	if c.Algorithm == algo.Concurrency.String() {
		note("places in use", c.Reservations)
	} else {
		note("reservations open", c.Reservations)
	}
	note("leases that ran out", c.Expired)
	note("offences", c.Offences)
	if c.Cost > 1 {
		notes = append(notes, fmt.Sprint("the state is for a call that costs ", c.Cost))
	}
	if c.SharedBy != "" {
		notes = append(notes, "one counter for all of "+desc.Printable(c.SharedBy))
	}
	return notes
}

func counterState(c admin.Counter) string {
	state := "refuses"
	switch {
	case !c.Refusing:
		return "has room"
	case c.Shadow:
		state = "would refuse"
	case c.Cooldown > 0:
		state = "in cooldown"
	case c.Algorithm == algo.Concurrency.String() && c.RetryIn > 0:
		return "full until a request ends"
	}
	if c.RetryIn == 0 {
		return state + " always"
	}
	return fmt.Sprintf("%s for %v", state, secondsOf(c.RetryIn))
}
