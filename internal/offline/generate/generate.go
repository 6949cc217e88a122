// Package generate writes the configuration with which Envoy sends a domain's `limits:` list what it needs: a whole
// bootstrap, filters to paste, or the resources of a mesh. Package feed says what is sent.
//
// It builds Envoy's own types, and prints them last. It reads no file and knows no flag.
package generate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"envoy-rls/internal/feed"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// The oldest releases whose rate limit filter has rate_limits of its own.
const (
	oldestEnvoy = "1.36"
	oldestIstio = "1.28"
)

// name is that of the cluster, and the start of the names of filters and resources.
const name = "envoy-rls"

// generator has what all targets are made from.
type generator struct {
	Options
	*feed.Feed
}

// Generate returns YAML for a domain that has a list. The options must be valid.
func Generate(domain *limits.Domain, o Options) (string, error) {
	g := generator{o.withDefaults(), feed.New(domain)}
	if err := g.checkSupply(); err != nil {
		return "", err
	}
	var out output
	switch g.Target {
	case Envoy:
		out = g.bootstrap()
	case Filters:
		out = g.excerpt()
	case Istio:
		out = g.istio()
	case Helm:
		out = g.helm()
	case EnvoyGateway:
		out = g.envoyGateway()
	case Contour:
		out = g.contour()
	}
	text, err := toYAML(out.documents...)
	heading := fmt.Sprintf("Made by envoy-rls generate, for the domain %s. It needs %s.", strconv.QuoteToASCII(g.Domain), out.needs)
	return comment(heading) + comment(out.notes...) + text, err
}

// output is what a target makes.
type output struct {
	needs     string   // which releases
	notes     []string // what the user must do, a line each
	documents []any
}

// leastTimeout leaves room for Redis to be found late, and for a failure mode to answer.
const leastTimeout = 100 * time.Millisecond

// timeout also leaves room for the longest that a leaky bucket may hold a call.
func (g generator) timeout() time.Duration {
	var longest time.Duration
	for _, item := range g.List.Items {
		if !item.Exempt() && !item.Shadow() {
			longest = max(longest, item.Limit.MaxWait)
		}
	}
	return leastTimeout + (longest + longest/3).Round(time.Millisecond)
}

// needed returns one attribute for each part of these kinds that the list needs, in the order of the parts.
func (g generator) needed(kinds ...policy.Kind) []*policy.Attribute {
	found := slices.DeleteFunc(g.List.Needs(), func(a *policy.Attribute) bool { return !slices.Contains(kinds, a.Kind) })
	slices.SortFunc(found, func(a, b *policy.Attribute) int { return cmp.Compare(feed.PartOf(a), feed.PartOf(b)) })
	return slices.CompactFunc(found, func(a, b *policy.Attribute) bool { return feed.PartOf(a) == feed.PartOf(b) })
}

func (g generator) needs(kind policy.Kind) bool { return len(g.needed(kind)) > 0 }

// costHeaders returns the response headers that hold costs.
func (g generator) costHeaders() (headers []string) {
	for _, item := range g.List.Items {
		if cost := item.Charging.Cost; cost.Kind == policy.HeaderCost {
			headers = append(headers, cost.Header)
		}
	}
	slices.Sort(headers)
	return slices.Compact(headers)
}

// when returns the lines if they apply.
func when(applies bool, lines ...string) []string {
	if !applies {
		return nil
	}
	return lines
}
