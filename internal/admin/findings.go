package admin

import (
	"cmp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"envoy-rls/internal/fleet/reports"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/telemetry/top"
)

// Finding is something that whoever is on call should know, in words.
type Finding struct {
	Severity Severity `json:"severity"`
	Summary  string   `json:"summary"`
	Advice   string   `json:"advice"`
	Lines    []string `json:"lines,omitempty"`  // a list that goes with the advice
	Detail   string   `json:"detail,omitempty"` // an error's own text
	Key      *top.Key `json:"key,omitempty"`    // that the finding blames
}

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Critical Severity = "critical" // limits are not enforced as written
	Warning  Severity = "warning"
	Note     Severity = "note"
)

type evidence struct {
	view       *reports.View
	redis      Redis
	rules      *limits.RuleSet
	tables     table.Set
	overrides  int
	shadowMode bool
	mayName    bool // the caller may see clients' values
}

// diagnose returns the findings, worst first.
func diagnose(e evidence) []Finding {
	findings := []Finding{}
	for _, look := range []func() *Finding{
		e.outage, e.backlog, e.unreadTables, e.aloneInView, e.noRules, e.outdatedEnvoy, e.beyondAuthz, e.failedReload, e.rejections, e.refusals,
		e.allUnmatched, e.mostlyExempt, e.eviction, e.allShadow, e.unmatched, e.overridden,
	} {
		if f := look(); f != nil {
			findings = append(findings, *f)
		}
	}
	return findings
}

// aloneInView is for a Redis that counts calls and yet refuses the reports, as an ACL may.
func (e evidence) aloneInView() *Finding {
	if e.view.Err == nil || e.redis.State != RedisUp {
		return nil
	}
	return &Finding{
		Severity: Warning, Summary: "This page shows one replica alone",
		Advice: "The other replicas' reports cannot be read from Redis. Overrides may not be spreading either.", Detail: e.view.Err.Error(),
	}
}

func (e evidence) noRules() *Finding {
	if len(e.rules.Domains) > 0 {
		return nil
	}
	return &Finding{Severity: Critical, Summary: "No rules are loaded", Advice: "Nothing is limited. Check the rule folder, or the xDS server."}
}

func (e evidence) failedReload() *Finding {
	var names []string
	var detail string
	for _, m := range e.view.Members {
		if m.Rules.Error != "" {
			names, detail = append(names, m.Name), cmp.Or(detail, m.Rules.Error)
		}
	}
	if names == nil {
		return nil
	}
	f := &Finding{
		Severity: Warning, Summary: "The last reload of the rules failed", Detail: detail,
		Advice: "The rules loaded before it are still in force. A replica that restarts will not have them.",
	}
	if len(names) < len(e.view.Members) {
		f.Summary += " on " + strings.Join(names, ", ")
	}
	return f
}

func (e evidence) eviction() *Finding {
	if e.redis.EvictionUnknown && e.redis.State == RedisUp {
		return &Finding{
			Severity: Note, Summary: "Redis does not say whether it evicts counters",
			Advice: "Check that its maxmemory-policy is noeviction. Otherwise, when it is full, clients get a fresh budget.",
		}
	}
	if e.redis.EvictionPolicy == "" {
		return nil
	}
	return &Finding{
		Severity: Note, Summary: "Redis may evict counters",
		Advice: "Its maxmemory-policy is " + e.redis.EvictionPolicy + ", so when it is full, clients get a fresh budget.",
	}
}

func (e evidence) allShadow() *Finding {
	if !e.shadowMode {
		return nil
	}
	return &Finding{Severity: Note, Summary: "Shadow mode is on for the whole service", Advice: "Calls are counted, and none is refused."}
}

// allUnmatched is how a wrong domain, or actions that do not fit the rules, show. Some unmatched calls are normal.
func (e evidence) allUnmatched() *Finding {
	for _, span := range recentSpans {
		calls := e.view.Traffic.Calls.Last(span.length).Total()
		if calls >= span.least && e.view.Traffic.Unmatched.Last(span.length).Total() >= calls {
			return &Finding{
				Severity: Warning, Summary: "No call matched a rule in the last " + span.words,
				Advice: "Nothing limited " + plural(calls, "call") + `. Press "Why?" under "Matched no rule", or run check --envoy.`,
			}
		}
	}
	return nil
}

func (e evidence) unmatched() *Finding {
	kinds := len(top.Merge(e.view.Keys.Unmatched, top.Window, time.Now()))
	if kinds == 0 {
		return nil
	}
	return &Finding{
		Severity: Note, Summary: plural(uint64(kinds), "kind") + " of descriptor matched no rule",
		Advice: "Nothing limits such a descriptor.",
	}
}

func (e evidence) overridden() *Finding {
	if e.overrides == 0 {
		return nil
	}
	return &Finding{Severity: Note, Summary: plural(uint64(e.overrides), "override") + " in force", Advice: "An override ends by itself."}
}

func plural(n uint64, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), noun, "")
}
