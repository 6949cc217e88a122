package cli

import (
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/internal/config"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/offline/replay"
)

type replayCommand struct {
	*printer
	process Process
	load    ruleLoader

	rules, baseline string
	descriptors     []string
	rows            uint
	options         replay.Options
}

func newReplayCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay --config PATH [--domain DOMAIN --descriptor DESC...] [LOG...]",
		Short: "Run access logs through the rules, and see whom they would refuse",
		Long: `Run Envoy's access logs through the rules, on the logs' own clock and with no Redis,
and report for each limit who would be refused, and when. A LOG may be compressed with gzip.
With none, or with -, standard input is read. Lines are JSON unless --log-format says otherwise,
and may be wrapped as CRI, Docker and kubectl logs --prefix do.

For a domain with limits:, attributes come from the fields that Istio's logs have, and from fields
named after your headers. DESC names any others, as key=value[,key=value...], where {name} in a value
stands for a field of the line. For a tree, each DESC is a descriptor; without --descriptor, they
come from the service's dynamic metadata in the line.`,
		Example: `  envoy-rls replay --config limits/ access.log
  envoy-rls replay --config rules/ --domain api --descriptor 'user={x_user}' access.log
  envoy-rls replay --config limits/ --log-format istio access.log
  envoy-rls replay --config new/ --baseline old/ logs/*.gz
  kubectl logs POD | envoy-rls replay --config rules/ --domain api --descriptor 'remote_address={downstream_remote_address}'`,
	}
	c := &replayCommand{printer: newPrinter(cmd), process: p, load: addRuleFlags(cmd, p)}
	flags, format := cmd.Flags(), &c.options.Format
	flags.StringVar(&c.rules, "config", "", "the `path` of a rule file, a folder of them or a ConfigMap manifest")
	flags.StringVar(&c.baseline, "baseline", "", "the `path` of earlier rules: list who is newly refused, and who no longer")
	flags.StringVar(&format.Domain, "domain", "", "the `domain` of the calls")
	flags.StringArrayVar(&c.descriptors, "descriptor", nil, "a `DESC` to send for each line; repeat it for several")
	flags.Func("log-format", "the `format` of the lines: json (the default), envoy, istio, or an Envoy format string", func(text string) (err error) {
		format.Text, err = replay.ParseTextFormat(text)
		return err
	})
	flags.BoolVar(&format.TCP, "tcp", false, "replay the lines of TCP connections, for the network filter, and not those of HTTP requests")
	flags.StringVar(&format.Time, "time", "start_time", "the `field` with the start of the request, as RFC 3339 or Unix time")
	flags.StringVar(&format.Cost, "cost", "", "the `field` with the cost of the call; without it each costs 1")
	flags.StringVar(&format.Duration, "duration", "duration", "the `field` with the milliseconds until a reservation is settled")
	flags.StringVar(&format.SettleCost, "settle-cost", "", "the `field` with the cost that replaces a reservation's estimate")
	flags.DurationVar(&c.options.Window, "window", time.Minute, "how far out of order a log's lines may be")
	flags.UintVarP(&c.rows, "rows", "n", 10, "how many clients to name in each list")
	cmd.RunE = c.run
	return cmd
}

func (c *replayCommand) run(cmd *cobra.Command, args []string) (err error) {
	if err := c.readFlags(); err != nil {
		return err
	}
	if c.options.Rules, err = c.load.sound(cmd, c.rules); err != nil {
		return err
	}
	if c.baseline != "" {
		c.options.Baseline = new(config.Result)
		if *c.options.Baseline, err = c.load.sound(cmd, c.baseline); err != nil {
			return err
		}
	}
	logs, err := openLogs(args, c.process)
	if err != nil {
		return err
	}
	report, err := replay.Run(cmd.Context(), logs.all, c.options)
	if logs.close(); err != nil {
		return err
	}
	return c.print(report, func(w io.Writer) { writeReplay(w, report) })
}

func (c *replayCommand) readFlags() error {
	o := &c.options
	switch {
	case c.rules == "":
		return misuse("name the rules with --config")
	case len(c.descriptors) > 0 && o.Format.Domain == "":
		return misuse("name the descriptors' domain with --domain")
	case len(c.descriptors) > limits.MaxDescriptors:
		return misuse("%d descriptors; a call holds at most %d", len(c.descriptors), limits.MaxDescriptors)
	case o.Format.Time == "":
		return misuse("--time needs the name of a field")
	case o.Window < 0:
		return misuse("--window must not be negative")
	}
	for _, text := range c.descriptors {
		template, err := replay.ParseTemplate(text)
		if err != nil {
			return usageError{err}
		}
		o.Format.Descriptors = append(o.Format.Descriptors, template)
	}
	o.Rows = int(min(c.rows, math.MaxInt))
	return nil
}
