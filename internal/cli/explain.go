package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/offline/explain"
)

func newExplainCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain --config PATH DOMAIN DESC...",
		Short: "Show which limits a request meets, and why it does not meet the others",
		Long: `Show the limits that apply to a request, and why each of the others does not. DESC is
key=value[,key=value...]: the request's attributes, in any order. For a descriptor tree it is a
descriptor, whose way through the rules is shown, or the rules that came close.
Exits with 1 if a DESC meets no limit and no exemption.`,
		Example: `  envoy-rls explain --config rules/ api method=POST,path=/login,address=192.0.2.1
  envoy-rls explain --config rules/ shop tenant=t1,path=/reports/7 remote_address=192.0.2.1`,
		Args: cobra.MinimumNArgs(2),
	}
	out, load := newPrinter(cmd), addRuleFlags(cmd, p)
	path := cmd.Flags().String("config", "", "the `path` of a rule file, a folder of them or a ConfigMap manifest")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *path == "" {
			return misuse("name the rules with --config")
		}
		descriptors, err := parseDescriptors(args[1:])
		if err != nil {
			return err
		}
		loaded, err := load.sound(cmd, *path)
		if err != nil {
			return err
		}
		entries := make([][]limits.Entry, len(descriptors))
		for i, d := range descriptors {
			entries[i] = d.Entries
		}
		e := explain.Call(loaded.Rules, loaded.Tables.At(time.Now()), args[0], entries...)
		return out.answer(e.Matched, e, func(w io.Writer) { writeExplanation(w, e) })
	}
	return cmd
}

func writeExplanation(w io.Writer, e explain.Explanation) {
	for _, d := range e.Descriptors {
		printLine(w, "%s: %s", d.Descriptor, d.Outcome)
		if d.Attributes != "" && d.Attributes != d.Descriptor {
			printLine(w, "  read as %s", d.Attributes)
		}
		for _, item := range d.Exemptions {
			printLine(w, "  exemption %s (%s): %s", item.Name, item.Source, item.Why)
		}
		for _, step := range d.Steps {
			printLine(w, "  %s matches %s (%s)", step.Entry, step.Rule, step.Source)
			if step.Row != "" {
				printLine(w, "    by the row %s", step.Row)
			}
		}
		if d.Phase != "" {
			printLine(w, "  its last entry makes it a %s, and takes no part in matching", d.Phase)
		}
		if d.StoppedAt != "" {
			printLine(w, "  %s matches nothing", d.StoppedAt)
		}
		for _, l := range d.Limits {
			writeExplainedLimit(w, l)
		}
		for _, item := range d.PassedOver {
			printLine(w, "  not %s (%s): %s", item.Name, item.Source, item.Why)
		}
		if d.MorePassedOver > 0 {
			printLine(w, "  nor %d more items", d.MorePassedOver)
		}
		for _, hint := range d.Hints {
			printLine(w, "  hint: %s", hint.Text)
		}
	}
	for _, hint := range e.Hints {
		printLine(w, "hint: %s", hint.Text)
	}
}

func writeExplainedLimit(w io.Writer, l explain.Limit) {
	if l.Unlimited {
		printLine(w, "  limit %s (%s): unlimited", l.Name, l.Source)
		return
	}
	printLine(w, "  limit %s (%s): %s, %s", l.Name, l.Source, l.Rate, l.Algorithm)
	for _, row := range []struct {
		shown       bool
		name, value string
	}{
		{l.Waived != "", "not applied", l.Waived},
		{l.SetBy == string(limits.ByRow), "amount", "from the table's row"},
		{l.Shadow, "shadow mode", "counts, but never refuses"},
		{l.Quota, "quota mode", "refuses only if all of the call's quotas do"},
		{l.Burst > 0, "burst", fmt.Sprint(l.Burst)},
		{l.MaxWait != "", "max wait", l.MaxWait},
		{l.Cooldown != "", "cooldown", l.Cooldown},
		{l.ForgetAfter != "", "forget after", l.ForgetAfter},
		{l.Lease != "", "lease", l.Lease},
		{l.TimeZone != "", "time zone", l.TimeZone},
		{l.Cost != 1, "cost", fmt.Sprint(l.Cost)},
		{l.CostFrom != "", "cost", fmt.Sprintf("%s, with an estimate of %d", l.CostFrom, l.Estimate)},
		{l.ChargeOn != "", "charged on", l.ChargeOn},
		{l.Lacks != "", "anonymous", "the request has no " + l.Lacks},
		{len(l.CountedBy) > 0, "counted by", strings.Join(l.CountedBy, ", ")},
		{len(l.CountedBy) == 0, "counted by", "one counter for all"},
		{true, "charge", l.Charge},
		{true, "failure mode", l.FailureMode},
	} {
		if row.shown {
			printLine(w, "    %-13s %s", row.name, row.value)
		}
	}
}
