package cli

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"envoy-rls/internal/admin"
)

func newUsageCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage DOMAIN DESC",
		Short: "Show how much of each limit is used, for a descriptor or a whole table",
		Long: `Show what is used of each limit of one descriptor, its amount and its window. A value @NAME stands
for each row of that table, and @- for each line of standard input. Entries that the counter is not counted by
may be left out. It spends nothing. The exit code is 1 if it finds no count.

A count has the note "partial" if Redis lost data, or a replica dropped usage, during its window.`,
		Example: `  envoy-rls usage shop customer=acme
  envoy-rls usage shop customer=@customers --previous --csv > usage.csv
  envoy-rls usage shop customer=@- --previous --csv < customers.txt`,
		Args: cobra.ExactArgs(2),
	}
	c := newOnCall(cmd, p).withTarget()
	previous := cmd.Flags().Bool("previous", false, "the window before the current one, as it was, of the limits that have retain")
	literal := cmd.Flags().Bool("literal", false, "take a value that starts with @ as it is")
	asCSV := cmd.Flags().Bool("csv", false, "print CSV")
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		q := admin.UsageRequest{Previous: *previous}
		if q.Target, err = c.target(args); err == nil && !*literal {
			q.Table, err = tableIn(q.Target)
		}
		if err != nil {
			return err
		}
		switch {
		case *asCSV:
			return c.usage(q, writeUsageCSV)
		case c.json:
			return c.usage(q, writeUsageJSON)
		default:
			return c.usage(q, writeUsageText)
		}
	}
	return cmd
}

// tableIn returns the NAME of a value @NAME, if the descriptor has one.
func tableIn(t admin.Target) (name string, err error) {
	call, err := t.Call()
	if err != nil {
		return "", err
	}
	for _, e := range call.Descriptors[0].Entries {
		if rest, stands := strings.CutPrefix(e.Value, "@"); stands && name != "" {
			return "", misuse("only one value can stand for a table's rows, and both @%s and @%s do", inert(name), inert(rest))
		} else if stands {
			name = rest
		}
	}
	return name, nil
}

// usage prints each page as it comes, so that a large table takes little memory: the command may be running in the
// service's own container.
func (o *onCall) usage(q admin.UsageRequest, write func(usagePage) error) error {
	var lines, counts, partial int
	var input *valueReader
	if q.Table == "-" {
		q.Table, input = "", newValueReader(o.cmd.InOrStdin())
	}
	fetch := o.startUsage(q, input)
	for first, last := true, false; !last; first = false {
		page, err := fetch()
		if err != nil && !first {
			return fmt.Errorf("the output is incomplete, after %s: %w", plural(lines, "line"), err)
		} else if err != nil {
			return apiError(err)
		}
		q.After, last = page.Next, !page.more
		if !last {
			fetch = o.startUsage(q, input)
		}
		if err := write(usagePage{out: o.cmd.OutOrStdout(), lines: page.Lines, first: first, last: last}); err != nil {
			return err
		}
		for _, line := range page.Lines {
			lines++
			if line.Used != nil {
				counts++
			}
			if slices.Contains(line.Notes, "partial") {
				partial++
			}
		}
		o.warn(page.Warning)
		if first && counts == 0 {
			for _, hint := range page.Hints {
				o.warn(hint)
			}
		}
	}
	if counts < lines {
		o.warn(fmt.Sprintf("no count on %d of %s; the notes say why", lines-counts, plural(lines, "line")))
	}
	if partial > 0 {
		o.warn(fmt.Sprintf("%d of %s may be short, and have the note partial", partial, plural(counts, "count")))
	}
	if counts == 0 {
		return errNegative
	}
	return nil
}

type fetchedUsage struct {
	admin.Usage
	more bool // pages follow
}

// startUsage asks for a page in the background, and returns a function that waits for it. input is nil without @-.
func (o *onCall) startUsage(q admin.UsageRequest, input *valueReader) func() (fetchedUsage, error) {
	fetch := sync.OnceValues(func() (page fetchedUsage, err error) {
		if input != nil {
			if q.Values, page.more, err = input.page(); err != nil {
				return page, err
			}
		}
		page.Usage, err = o.client().Usage(o.cmd.Context(), q)
		page.more = page.more || page.Next != ""
		return page, err
	})
	go func() { _, _ = fetch() }()
	return fetch
}
