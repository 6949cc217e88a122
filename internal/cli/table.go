package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/config/tablefile"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/limits/table"
)

func newTableCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "table",
		Short: "Change and show tables: plans, negotiated limits, blocklists",
		Long: `A rule with "table" takes the values that have a row there. A row may put its value in a group, replace
the amounts of limits, and expire. A change reaches every replica within two seconds.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return misuse("want sync, set, remove or show") },
	}
	cmd.AddCommand(newTableSyncCommand(p), newTableSetCommand(p), newTableRemoveCommand(p), newTableShowCommand(p))
	return cmd
}

// tableArgs checks that there are from least to two arguments, and that the first could name a table.
func tableArgs(least int) cobra.PositionalArgs {
	return cobra.MatchAll(cobra.RangeArgs(least, 2), func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		return table.CheckName(args[0])
	})
}

func newTableSyncCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync NAME FILE",
		Short: "Make a table equal to a CSV file or a list",
		Long: `Make a table equal to a CSV file, or to standard input if FILE is "-". The first row names the columns:
value, and optionally group, parent, starts, expires and the names of limits. Rows that the file lacks are removed. A file
with an error changes nothing.

For an export with other headings, give --column. For a published list, with one value a line, give --list.`,
		Example: `  envoy-rls table sync customers customers.csv --dry-run
  envoy-rls table sync customers customers.csv --reason "nightly export"
  envoy-rls table sync customers export.csv --column value=ID --column group=Plan
  envoy-rls table sync blocked drop.txt --list`,
		Args: tableArgs(2),
	}
	c := newOnCall(cmd, p).withAuthor()
	var options tables.SyncOptions
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "check the file and count the changes, but make none")
	cmd.Flags().BoolVar(&options.Force, "force", false, "go ahead even if over half of the rows are removed")
	var format tablefile.Format
	cmd.Flags().BoolVar(&format.List, "list", false, "read one value a line, and skip comments and whatever follows a value")
	cmd.Flags().Func("column", "`NAME=HEADING` takes a column, such as value or a limit's name, from the file's column with that heading", format.AddColumn)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := format.Validate(); err != nil {
			return usageError{err}
		}
		csv, err := openCSV(cmd, args[1])
		if err != nil {
			return err
		}
		defer csv.Close()
		synced, err := c.client().SyncTable(cmd.Context(), args[0], admin.TableFile{Name: args[1], Format: format}, csv, options)
		if err != nil {
			return apiError(err)
		}
		for _, warning := range synced.Warnings {
			printLine(cmd.ErrOrStderr(), "%s", warning)
		}
		return c.print(synced, func(w io.Writer) {
			if printLine(w, "%s: %s.", synced.Table, synced.Difference); synced.DryRun {
				printLine(w, "This was a dry run, so nothing has changed.")
			}
		})
	}
	return cmd
}

func openCSV(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder; want a CSV file", path)
	case info.Size() > table.MaxBytes:
		return nil, fmt.Errorf("%s: %w", path, tablefile.ErrTooLarge)
	}
	return os.Open(path)
}

func newTableSetCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME VALUE",
		Short: "Add a row, or replace one",
		Long:  "Give a value a row. It replaces all of an earlier one, so repeat what is to stay.",
		Example: `  envoy-rls table set customers acme --group pro
  envoy-rls table set customers globex --group pro --amount month=5000000 --amount burst=unlimited
  envoy-rls table set blocked 203.0.113.0/24 --for 24h --reason scraping`,
		Args: tableArgs(2),
	}
	c := newOnCall(cmd, p).withAuthor()
	group := cmd.Flags().String("group", "", "the row's `group`, such as a plan")
	parent := cmd.Flags().String("parent", "", "the `value` that this one belongs to, such as a key's organisation")
	starts := cmd.Flags().String("starts", "", "the `date`, perhaps with a time, on which the row's calendar months and years turn over")
	amounts := cmd.Flags().StringArray("amount", nil, "`LIMIT=N` replaces the amount of the limit of that name; N may be unlimited")
	var lasts time.Duration
	cmd.Flags().Var((*durationFlag)(&lasts), "for", "how long the whole row lasts, such as 10m, 24h or 30d; by default it does not expire")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		request := admin.RowRequest{Value: args[1], Group: *group, Parent: *parent, Starts: *starts}
		if _, _, err := tablefile.ParseValue(strings.TrimSpace(request.Value)); err != nil { // JSON would hide bytes that are not UTF-8.
			return misuse("the value %v", err)
		}
		if request.Amounts, err = parseAmounts(*amounts); err != nil {
			return err
		}
		if cmd.Flags().Changed("for") {
			request.For = lasts.String()
		}
		change, err := c.client().SetRow(cmd.Context(), args[0], request)
		if err != nil {
			return apiError(err)
		}
		for _, warning := range change.Warnings {
			c.warn("warning: " + warning)
		}
		return c.print(change, func(w io.Writer) {
			if printLine(w, "%s %s: %s.", change.Table, change.After.Value, change.After.Terms()); change.Before != nil {
				printLine(w, "It was: %s.", change.Before.Terms())
			}
		})
	}
	return cmd
}

func parseAmounts(flags []string) (map[string]admin.Amount, error) {
	amounts := map[string]admin.Amount{}
	for _, flag := range flags {
		at := strings.LastIndex(flag, "=")
		if at <= 0 {
			return nil, misuse("--amount %q: want the name of a limit and its amount, as in month=5000", flag)
		}
		limit, text := strings.TrimSpace(flag[:at]), strings.TrimSpace(flag[at+1:])
		amount, err := tablefile.ParseAmount(text)
		if err != nil {
			return nil, misuse("--amount: %q %v", text, err)
		}
		if _, has := amounts[limit]; has {
			return nil, misuse("the limit %q has two amounts", limit)
		}
		amounts[limit] = admin.Amount(amount)
	}
	return amounts, nil
}

func newTableRemoveCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove NAME VALUE", Short: "Remove a row", Example: "  envoy-rls table remove blocked 203.0.113.0/24", Args: tableArgs(2),
	}
	c := newOnCall(cmd, p).withAuthor()
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change, err := c.client().RemoveRow(cmd.Context(), args[0], args[1])
		if err != nil {
			return apiError(err)
		}
		return c.print(change, func(w io.Writer) {
			printLine(w, "Removed %s from %s. It was: %s.", change.Before.Value, change.Table, change.Before.Terms())
		})
	}
	return cmd
}

func newTableShowCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show [NAME [VALUE]]",
		Short: "List the tables, a table's rows, or the row of a value",
		Long: `List the tables, the rows of one, or the row that a value has. For an address that is the narrowest range
around it. Exits with 1 if the value has no row in force.`,
		Args: tableArgs(0),
	}
	c := newOnCall(cmd, p)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var answer admin.TableRows
		switch len(args) {
		case 0:
			return c.listTables()
		case 1:
			answer, err = c.client().Rows(cmd.Context(), args[0])
		default:
			answer, err = c.client().Row(cmd.Context(), args[0], args[1])
		}
		if err != nil {
			return apiError(err)
		}
		c.warn(answer.Warning)
		found := len(args) == 1 || len(answer.Rows) > 0 && !answer.Rows[0].Expired
		return c.answer(found, answer, func(w io.Writer) { writeRows(w, answer.Rows) })
	}
	return cmd
}

func writeRows(w io.Writer, rows []admin.Row) {
	if len(rows) == 0 {
		fmt.Fprintln(w, "No rows.")
		return
	}
	columns(w, func(w io.Writer) {
		fmt.Fprintln(w, "VALUE\tROW")
		for _, row := range rows {
			fmt.Fprintf(w, "%s\t%s\n", inert(row.Value), inert(row.Terms()))
		}
	})
}

func (o *onCall) listTables() error {
	answer, err := o.client().Tables(o.cmd.Context())
	if err != nil {
		return err
	}
	o.warn(answer.Warning)
	return o.print(answer, func(w io.Writer) {
		if len(answer.Tables) == 0 {
			fmt.Fprintln(w, "No tables.")
			return
		}
		columns(w, func(w io.Writer) {
			fmt.Fprintln(w, "TABLE\tROWS\tKEPT IN\tCHANGED\tUSED BY RULES")
			for _, t := range answer.Tables {
				rows, changed, used := strconv.Itoa(t.Rows), "-", "no"
				if t.Unread {
					rows = "unread"
				}
				if !t.Changed.IsZero() {
					changed = t.Changed.Format(time.RFC3339)
				}
				if t.Used {
					used = "yes"
				}
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", inert(t.Name), rows, t.Source, changed, used)
			}
		})
	})
}
