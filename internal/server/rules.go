package server

import (
	"fmt"
	"sync/atomic"

	"go.uber.org/zap"
	"google.golang.org/grpc/credentials"

	"envoy-rls/internal/certs"
	"envoy-rls/internal/config"
	"envoy-rls/internal/config/xds"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/history"
	"envoy-rls/internal/fleet/reports"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/diff"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/offline/check"
	"envoy-rls/internal/telemetry"
)

// rulesInForce is what has come of loading rules so far. Telemetry reads the rules here and not from the engine,
// because it is built first: the engine needs Redis, and Redis needs its metrics.
type rulesInForce struct {
	set    atomic.Pointer[limits.RuleSet] // empty until the first good load
	loaded atomic.Bool                    // the engine has been given rules
	loads  reports.Loads
	files  table.Set // the tables that came with the rules; only the reloader's reports use it, one at a time
}

func newRulesInForce() *rulesInForce {
	r := new(rulesInForce)
	r.set.Store(limits.NewRuleSet())
	return r
}

// ruleUsers are the parts that hear of each attempt to load rules.
type ruleUsers struct {
	inForce *rulesInForce
	engine  *engine.Engine
	tables  *tables.Keeper
	monitor *telemetry.Telemetry
	journal *history.Journal
}

// apply puts the result of a load in force, if it has rules, and records it.
func (u ruleUsers) apply(result config.Result) {
	if result.Rules != nil {
		u.tables.Use(result.Rules.Tables(), result.Tables)
		u.inForce.files = result.Tables
		u.inForce.set.Store(result.Rules)
		u.engine.SetRules(result.Rules)
		u.inForce.loaded.Store(true) // Last, since it lets calls in.
	}
	err := result.RedactedErr()
	u.monitor.Reloaded(err)
	u.inForce.loads.Record(result.Rules, err)
}

// ruleSource is where rules come from: files, or a control plane.
type ruleSource struct {
	reloader *config.Reloader
	tasks    []task // that notice changes
}

// newRuleSource makes the first load. Bad rule files are an error unless mayStartWithout is set. Rules from a control
// plane come only later, so then the first load checks just the overlay.
func newRuleSource(c Rules, mayStartWithout bool, users ruleUsers, log *zap.Logger) (ruleSource, error) {
	fromFiles := c.Path != ""
	reloader := config.NewReloader(c.Path, c.Options, func(result config.Result) {
		before, filesBefore, reloads := users.inForce.set.Load(), users.inForce.files, users.inForce.loaded.Load()
		users.apply(result)
		logLoad(log, result, fromFiles && !mayStartWithout && !users.inForce.loaded.Load())
		if reloads && result.Rules != nil {
			changes := diff.Between(before, result.Rules, loggedChanges)
			logChanges(log, changes)
			recordReload(users.journal, changes)
			recordTableReloads(users.journal, log, filesBefore, result.Tables)
		}
	})
	if err := reloader.Reload(); err != nil && (!fromFiles || !mayStartWithout) {
		return ruleSource{}, fmt.Errorf("cannot start with these rules:\n%w", err)
	}
	if fromFiles {
		return ruleSource{reloader, []task{reloader.Run}}, nil
	}
	client, err := newXDSClient(c, reloader, log)
	if err != nil {
		return ruleSource{}, err
	}
	return ruleSource{reloader, []task{reloader.Run, client.Run}}, nil
}

// logLoad leaves out errors that end the start, since those are printed then.
func logLoad(log *zap.Logger, result config.Result, endsStart bool) {
	for _, p := range result.Problems.Warnings() {
		log.Warn("Doubtful rule", zap.Stringer("problem", p))
	}
	if result.Rules != nil {
		log.Info("Rules loaded", zap.Int("domains", len(result.Rules.Domains)), zap.Int("limits", len(result.Rules.Limits)))
		for _, p := range check.Series(result.Rules) {
			log.Warn("Some rules get no metrics of their own", zap.Stringer("problem", p))
		}
		for _, p := range check.Sharing(result.Rules) {
			log.Warn("Limits with different names share a counter", zap.Stringer("problem", p))
		}
	} else if !endsStart {
		log.Error("The new rules have errors and are not in force", zap.Stringers("problems", result.Problems.Errors()))
	}
}

// loggedChanges is how many of a reload's changes get a line each. The rest are only counted.
const loggedChanges = 20

func logChanges(log *zap.Logger, d diff.Diff) {
	if d.Empty() {
		return
	}
	log.Info("Limits differ from the last rules", zap.Stringer("summary", d), zap.Int("unlisted", d.Unlisted))
	for _, change := range d.Changes {
		level := zap.InfoLevel
		if change.LosesUsage() {
			level = zap.WarnLevel
		}
		log.Log(level, "Limit "+string(change.Kind), zap.Stringer("change", change))
	}
}

func recordReload(journal *history.Journal, d diff.Diff) {
	if d.Empty() {
		return
	}
	details := []string{d.String()}
	for _, change := range d.Changes {
		details = append(details, change.String())
	}
	if d.Unlisted > 0 {
		details = append(details, fmt.Sprintf("and %d more", d.Unlisted))
	}
	journal.RecordShared(history.Change{Action: history.Reload, Details: details})
}

// recordTableReloads gives each table whose rows have changed a line in the log and an entry in the history.
func recordTableReloads(journal *history.Journal, log *zap.Logger, before, after table.Set) {
	for name, rows := range after.All {
		old, _ := before.Get(name)
		if old.Digest() == rows.Digest() {
			continue
		}
		details := []string{tables.Compare(old, rows).String()}
		log.Warn("Table reloaded", zap.String("table", name), zap.Strings("details", details))
		// The new rows identify the change. Counts do not: two changes may have the same, and a replica that has missed
		// a version of the file gets others.
		identity := fmt.Sprintf("table %s %x", name, rows.Digest())
		journal.RecordSharedAs(identity, history.Change{Action: history.Reload, Table: name, Details: details})
	}
}

func newXDSClient(c Rules, reloader *config.Reloader, log *zap.Logger) (*xds.Client, error) {
	options := c.XDS
	options.Logger = log
	if c.XDSTLS.On {
		configFor, err := certs.Client(c.XDSTLS.Options, log)
		if err != nil {
			return nil, fmt.Errorf("TLS for xDS: %w", err)
		}
		options.Credentials = credentials.NewTLS(configFor(certs.HostOf(options.Server)))
	}
	client, err := xds.New(options, reloader)
	if err != nil {
		return nil, err
	}
	log.Info("Rules come over xDS", zap.String("server", options.Server), zap.String("node", options.NodeID))
	return client, nil
}
