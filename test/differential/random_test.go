//go:build differential

package differential

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
)

var (
	trees        = flag.Int("trees", 120, "rule trees to try")
	callsPerTree = flag.Int("calls", 500, "calls on each tree")
	firstSeed    = flag.Uint64("seed", 1, "seed of the first tree; each later tree takes the next")
)

// tally is what all the trees have shown.
type tally struct{ covered, deliberate, other counts }

func TestRandomCalls(t *testing.T) {
	store := startStores(t)
	seen := tally{counts{}, counts{}, counts{}}
	for i := range *trees {
		seed := *firstSeed + uint64(i)
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { tryTree(t, store, seed, seen) })
	}
	t.Logf("\nCompared:%s\nCalls with a deliberate difference:%s\nKinds of other difference: %d%s",
		seen.covered, seen.deliberate, len(seen.other), seen.other)
	assert.Empty(t, seen.other)
}

func tryTree(t *testing.T, store stores, seed uint64, seen tally) {
	s := []settings{
		{}, {}, {shadow: true}, {quota: true}, {headers: true}, {shadow: true, quota: true, headers: true},
	}[seed%6]
	rules, p, exchanges := playTree(t, store, seed, s)

	seen.covered["rule trees"]++
	for i, e := range exchanges {
		noteCoverage(e, s, seen.covered)
		difference := s.compare(e, seen.deliberate)
		if difference == "" {
			continue
		}
		t.Fail()
		if seen.other[difference]++; seen.other[difference] == 1 {
			t.Logf("difference in %s, with %s and these rules:\n%s\n%s", difference, s.env(), rules, describe(shrink(p, s, exchanges[:i+1])))
		}
	}
}

// playTree draws rules and calls from the seed and sends them. It draws again if that changed which units are safe.
func playTree(t *testing.T, store stores, seed uint64, s settings) (string, pair, []exchange) {
	for {
		g := newGenerator(seed, time.Now())
		file := ruleFile{Domain: domain, Descriptors: g.rules(0)}
		rules, err := yaml.Marshal(file)
		require.NoError(t, err)
		calls := make([]*request, *callsPerTree)
		for i := range calls {
			calls[i] = g.call(file.Descriptors)
		}
		p := startPair(t, store, string(rules), s.env())
		exchanges := p.replay(calls)
		if slices.Equal(g.units, newGenerator(seed, time.Now()).units) {
			return string(rules), p, exchanges
		}
	}
}

// noteCoverage goes by the reference's answer, to show that the calls reach what they are meant to.
func noteCoverage(e exchange, s settings, c counts) {
	c["calls"]++
	c.note("calls that fail", e.theirErr != nil)
	c.note("calls refused", e.theirs.GetOverallCode() == over)
	c.note("calls to an unknown domain", e.call.GetDomain() != domain)
	c.note("calls with a cost", e.call.GetHitsAddend() > 1)
	c.note("calls under SHADOW_MODE", s.shadow)
	c.note("calls under QUOTA_MODE", s.quota)
	c.note("calls under LIMIT_RESPONSE_HEADERS_ENABLED", s.headers)
	for i, status := range e.theirs.GetStatuses() {
		d := e.call.GetDescriptors()[i]
		repeated := slices.ContainsFunc(e.call.GetDescriptors()[:i], func(earlier *descriptor) bool {
			return proto.Equal(&descriptor{Entries: earlier.GetEntries()}, &descriptor{Entries: d.GetEntries()})
		})
		c["statuses"]++
		c.note("statuses unlimited", isUnlimited(status))
		c.note("statuses unmatched or replaced", status.GetCurrentLimit() == nil && !isUnlimited(status))
		if status.GetCurrentLimit() != nil {
			c.note("statuses with budget left", status.GetLimitRemaining() > 0)
			c.note("statuses over limit", status.GetCode() == over)
			c.note("statuses of a shadow limit", hasMode(status, shadowPrefix))
			c.note("statuses of a quota limit", hasMode(status, quotaPrefix))
			c.note("statuses of an override", d.GetLimit() != nil)
			c.note("statuses of a descriptor's own cost", d.GetHitsAddend().GetValue() > 0)
			c.note("statuses of a look", isLook(d))
			c.note("statuses of a repeated descriptor", repeated)
		}
	}
}

// shrink drops earlier calls for as long as the last one still differs in the same way.
func shrink(p pair, s settings, best []exchange) []exchange {
	difference := func(exchanges []exchange) string { return s.compare(exchanges[len(exchanges)-1], counts{}) }
	want := difference(best)
	for size := len(best) - 1; size > 0; size /= 2 {
		for from := 0; from < len(best)-1; {
			var calls []*request
			for _, e := range slices.Concat(best[:from], best[min(from+size, len(best)-1):]) {
				calls = append(calls, e.call)
			}
			if shorter := p.replay(calls); difference(shorter) == want {
				best = shorter
			} else {
				from += size
			}
		}
	}
	return best
}

func describe(exchanges []exchange) string {
	var text strings.Builder
	for _, e := range exchanges {
		fmt.Fprintf(&text, "call:      %v\n", e.call)
	}
	last := exchanges[len(exchanges)-1]
	fmt.Fprintf(&text, "reference: %v (error: %v)\nenvoy-rls: %v (error: %v)", last.theirs, last.theirErr, last.ours, last.ourErr)
	return text.String()
}
