package calllog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
)

const rules = `domain: api
descriptors:
  - {key: user, rate_limit: {name: per-user, algorithm: sliding_log, requests_per_unit: 2, unit: minute}}
  - {key: key, value: s3cret, shadow_mode: true, rate_limit: {requests_per_unit: 0, unit: minute}}
`

// logged returns a function that makes a call, and the lines that calls have logged.
func logged(t *testing.T, hideValues bool) (func(domain string, descriptors ...string), *observer.ObservedLogs) {
	core, lines := observer.New(zap.DebugLevel)
	e := engine.New(engine.Options{Store: membackend.New(100, nil), Observers: []engine.Observer{New(zap.New(core), desc.Viewer{Hide: hideValues})}})
	e.SetRules(configtest.Rules(t, "rules.yaml", rules))
	return func(domain string, descriptors ...string) {
		call := limits.Call{Domain: domain}
		for _, text := range descriptors {
			entries, err := limits.ParseEntries(text)
			require.NoError(t, err)
			call.Descriptors = append(call.Descriptors, limits.Descriptor{Entries: entries})
		}
		e.Decide(&call, time.Now())
	}, lines
}

func texts(lines *observer.ObservedLogs) (texts []string) {
	for _, line := range lines.TakeAll() {
		fields := line.ContextMap()
		delete(fields, "took")
		texts = append(texts, fmt.Sprint(line.Message, " ", fields))
	}
	return texts
}

func TestALineSaysWhatBecameOfEachDescriptor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call, lines := logged(t, false)
		call("api", "user=u1", "key=s3cret")
		call("api", "user=u1,rls.reserve=7")
		call("api", "user=u1,rls.settle=7")
		call("api", "user=u1", "usr=u1")
		call("apis", `user="\x1b"`)
		assert.Equal(t, []string{
			"Call allowed map[descriptors:[user=u1: per-user (2 per minute) has 1 left key=s3cret: key=s3cret (0 per minute) would refuse] domain:api reason:shadow]",
			"Call allowed map[descriptors:[user=u1 (reserve): per-user (2 per minute) has 0 left] domain:api]",
			"Call reported usage map[descriptors:[user=u1 (settle): per-user (2 per minute) has 0 left] domain:api]",
			"Call refused map[descriptors:[user=u1: per-user (2 per minute) refuses usr=u1: unmatched] domain:api reason:over_limit retry_after:1m0s]",
			`Call met no limit map[descriptors:[user="\x1b": unmatched] domain:apis unknown_domain:true]`,
		}, texts(lines))
	})
}

func TestHiddenValuesStayOutEvenWhereARuleNamesOne(t *testing.T) {
	call, lines := logged(t, true)
	call("api", "user=s3cret,rls.reserve=s3cret", "key=s3cret", "other=s3cret")
	line := texts(lines)[0]
	assert.NotContains(t, line, "s3cret")
	assert.Contains(t, line, "key=(hidden): rules.yaml:4 (0 per minute) would refuse")
}

func TestAFloodNeitherFillsTheLogNorHidesOtherCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call, lines := logged(t, false)
		for range 1002 {
			call("api", "user=flood")
		}
		call("api", slices.Repeat([]string{"k=" + strings.Repeat("v", 100_000)}, limits.MaxDescriptors)...)
		all := texts(lines)
		require.Len(t, all, 2+linesPerSecond+1)
		assert.Less(t, len(all[len(all)-1]), 20_000)

		time.Sleep(time.Second)
		call("api", "user=flood")
		assert.Contains(t, texts(lines)[0], "skipped:990")
	})
}
