package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/internal/certs"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/loadgen"
)

const (
	exitFailed = 1
	exitMisuse = 2
)

const about = `Load any server of Envoy's rate limit API (RLS v3), and report throughput, latency and what it admitted.
The calls are real and spend real budget, so use a domain or keys that no client does.

DESC is key=value[,key=value...]; give several to put several descriptors in each call. In a value, {n} becomes the
number of the call's key, padded with zeros. Calls take the keys in turn.

Without --rate, each answer sets off the next call, which finds the server's capacity. With --rate, calls leave on a
schedule and latency counts from when each was due, so a stall is not hidden. "send lag" is the part of it spent here,
waiting for room on a connection or for a timer, which can be a millisecond late.

Throughput leaves out errors and the answers that a failure mode gave. The exit code is 0 if there were none of
either, 1 if there were some or a server could not be reached, and 2 on misuse.`

const examples = `  # Capacity of one replica over 100,000 users
  rls-bench --keys 100000 shop 'user={n}'

  # Latency at 5,000 calls a second, with Envoy's default timeout and two descriptors a call
  rls-bench --rate 5000 --timeout 20ms --keys 1000 shop 'user={n}' 'plan=pro,api_key=k{n}'

  # Do three replicas together admit more than the limit?
  rls-bench --addr rls-0:8081,rls-1:8081,rls-2:8081 --calls 50000 --json shop user=alice`

type options struct {
	load        loadgen.Config
	connections int // to each address
	json, quiet bool
	tls         certs.ClientFlags
}

// run returns the exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var o options
	code := 0
	cmd := &cobra.Command{
		Use: "rls-bench [flags] DOMAIN DESC...", Long: about, Example: examples,
		SilenceUsage: true, SilenceErrors: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.load.Calls > 0 && !cmd.Flags().Changed("duration") {
				o.load.Duration = 0
			}
			if err := o.complete(args); err != nil {
				return err
			}
			if err := o.bench(ctx, stdout, stderr); err != nil {
				_, _ = fmt.Fprintln(stderr, "rls-bench:", err)
				code = exitFailed
			}
			return nil
		},
	}
	o.bind(cmd)
	cmd.SetArgs(args)
	cmd.SetOut(stdout)
	cmd.SetErr(stderr)
	if err := cmd.Execute(); err != nil {
		_, _ = fmt.Fprintf(stderr, "rls-bench: %v\nSee 'rls-bench --help'.\n", err)
		return exitMisuse
	}
	return code
}

func (o *options) bind(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringSliceVar(&o.load.Addrs, "addr", []string{"127.0.0.1:8081"}, "servers, as `host:port` or unix:PATH; repeat it or use commas")
	f.IntVarP(&o.connections, "connections", "c", 4, "connections to each server")
	f.IntVar(&o.load.InFlight, "in-flight", 32, "most unanswered calls on a connection")
	f.Float64Var(&o.load.Rate, "rate", 0, "calls a second in all (default: as fast as answers come)")
	f.DurationVarP(&o.load.Duration, "duration", "d", 10*time.Second, "length of the run")
	f.Int64VarP(&o.load.Calls, "calls", "n", 0, "stop after this many calls, however long that takes unless --duration is given")
	f.DurationVar(&o.load.Timeout, "timeout", time.Second, "deadline of each call")
	f.Int64Var(&o.load.Request.Keys, "keys", 1, "how many values {n} takes")
	f.Uint32Var(&o.load.Request.Cost, "cost", 1, "hits_addend of each call")
	f.BoolVar(&o.json, "json", false, "print the report as JSON")
	f.BoolVarP(&o.quiet, "quiet", "q", false, "print no progress")
	o.tls.Bind(f)
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
}

// complete turns the arguments and flags into a valid o.load.
func (o *options) complete(args []string) error {
	if len(args) < 2 {
		return errors.New("give a domain and at least one descriptor, such as: shop user=alice")
	}
	o.load.Request.Domain = args[0]
	for _, arg := range args[1:] {
		descriptor, err := limits.ParseEntries(arg)
		if err != nil {
			return err
		}
		o.load.Request.Descriptors = append(o.load.Request.Descriptors, descriptor)
	}
	o.load.Connections = o.connections * len(o.load.Addrs)
	var err error
	if o.load.TLS, err = o.tls.Client(); err != nil {
		return err
	}
	return o.load.Validate()
}

func (o *options) bench(ctx context.Context, stdout, stderr io.Writer) error {
	if !o.quiet {
		o.load.Progress, o.load.ProgressEvery = progress(stderr), time.Second
	}
	result, err := loadgen.Run(ctx, o.load)
	if err != nil {
		return err
	}
	write := writeTable
	if o.json {
		write = writeJSON
	}
	if err := write(stdout, o.load, result); err != nil {
		return err
	}
	if undecided := result.Calls() - result.Decided(); undecided > 0 {
		return fmt.Errorf("%d of %d calls got an error or a failure-mode answer", undecided, result.Calls())
	}
	return nil
}
