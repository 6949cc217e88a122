package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
)

// onCall runs a command line, which has no quotes, against the admin port.
func (p *inProcess) onCall(line string) outcome {
	p.t.Helper()
	return run(p.t, append(strings.Fields(line), "--admin", p.adminAddr)...)
}

func TestCommandsLeaveOutTheEntryThatReservesOrSettles(t *testing.T) {
	p := serveRules(t, twoAYear)
	for _, last := range []string{",rls.reserve=r1", ",rls.settle=r1"} {
		assert.Zero(t, p.onCall("override shop user=u1"+last+" --amount 0 --for 1h").code)
		assert.Equal(t, 1, p.call("shop", "user=u1,rls.reserve=r2").code, "it is refused")
		assert.Regexp(t, `(?s)refuses always.*Override`, p.onCall("inspect shop user=u1"+last).stdout)
		assert.Regexp(t, `user=u1 +yearly`, p.onCall("usage shop user=u1"+last).stdout)
		assert.Contains(t, p.onCall("reset shop user=u1"+last).stdout, "shop user=u1: limited")
		assert.Contains(t, p.onCall("override --remove shop user=u1"+last).stdout, "Removed the override of shop user=u1:")
	}
	for _, command := range []string{"inspect", "usage", "reset", "override --amount 1 --for 1h"} {
		assert.Equal(t, 1, p.onCall(command+" shop rls.reserve=r1").code, command)
		assert.Contains(t, p.onCall(command+" shop user=u1,rls.reserve=r1,rls.settle=r1").stderr, "only its last entry", command)
	}
}

func TestCommandsKeepAnEntryThatARuleNames(t *testing.T) {
	p := serveRules(t, `
domain: shop
descriptors:
  - {key: user, rate_limit: {requests_per_unit: 2, unit: year}, descriptors: [{key: rls.reserve, rate_limit: {requests_per_unit: 2, unit: year}}]}
`)
	assert.Zero(t, p.onCall("override shop user=u1 --amount 5 --for 1h").code)
	assert.Contains(t, p.onCall("override --remove shop user=u1,rls.reserve=r1").stderr, "no such override")
	assert.Zero(t, p.onCall("override shop user=u1,rls.reserve=r1 --amount 0 --for 1h").code)
	assert.Zero(t, p.call("shop", "user=u1").code)
	assert.Contains(t, p.onCall("override --remove shop user=u1,rls.reserve=r1").stdout, "user=u1,rls.reserve=r1")
}

func TestUnderShadowModeNoCommandSaysThatALimitRefuses(t *testing.T) {
	p := serveRules(t, twoAYear, "--shadow-mode")
	for range 3 {
		assert.Zero(t, p.call("shop", "user=u1").code)
	}
	assert.Contains(t, p.onCall("inspect shop user=u1").stdout, "would refuse for")
	assert.Contains(t, p.onCall("usage shop user=u1").stdout, "shadow_mode")
}

func TestAPrintedCommandReachesTheSameAdminPort(t *testing.T) {
	p := serveRules(t, twoAYear, "--admin-token=s3cret")
	const set = "override shop user=u1 --amount 5 --for 1h"
	assert.Contains(t, p.onCall(set).stdout, "envoy-rls override --admin "+p.adminAddr+" --remove ")
	assert.Contains(t, p.onCall("override --remove shop user=u2").stderr, "override --admin "+p.adminAddr+" --list")
	assert.Contains(t, runIn(t, map[string]string{"RLS_ADMIN": p.adminAddr}, strings.Fields(set)...).stdout, "envoy-rls override --remove ")

	withToken := p.onCall(set + " --admin-token s3cret").stdout
	assert.Contains(t, withToken, "needs the admin token too")
	assert.NotContains(t, withToken, "s3cret")
}

func TestInspectCallsAnUnlimitedRowUnlimited(t *testing.T) {
	p := serveRules(t, strings.Replace(twoAYear, "key: user", "key: user, table: users", 1),
		"--table=users="+testenv.TempFile(t, "users.csv", "value,yearly\nu1,unlimited\n"))
	for _, command := range []string{"inspect", "reset"} {
		assert.Regexp(t, `yearly +unlimited +\w+ +- .* has room`, p.onCall(command+" shop user=u1").stdout)
	}
}

func TestForTakesDaysAndPlacesHaveTheirBound(t *testing.T) {
	p := serveRules(t, `
domain: shop
descriptors:
  - {key: user, rate_limits: [{name: places, algorithm: concurrency, max: 2}, {name: log, algorithm: sliding_log, requests_per_unit: 2, unit: year}]}
`)
	assert.Contains(t, p.onCall("override shop user=u1 --unlimited --for 30d").stdout, "ends in 720h")
	assert.Contains(t, p.onCall("override shop user=u1 --unlimited --for 31d1s").stderr, "from 1s to 31d")
	assert.Contains(t, p.onCall("override shop user=u1 --unlimited --for 30").stderr, "such as 90s")
	assert.Contains(t, p.onCall("table set blocked u1 --for 365d").stdout, "expires "+time.Now().UTC().Add(365*24*time.Hour).Format("2006-"))

	tooMany := p.onCall("override shop user=u2 --limit places --amount 60000 --for 1h")
	assert.Equal(t, 2, tooMany.code)
	assert.Contains(t, tooMany.stderr, "the most for this limit is 50000 in flight")
	assert.Zero(t, p.onCall("override shop user=u2 --limit places --amount 50000 --for 1h").code)
	assert.Zero(t, p.onCall("override shop user=u2 --limit log --amount 60000 --for 1h").code)
}
