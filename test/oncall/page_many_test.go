package oncall

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
)

func TestASearchedRuleHasRightNumbersThoughReportsAreCut(t *testing.T) {
	t.Parallel()
	const busy = 2000
	shop := func(i int) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i))) } // does not compress
	var many strings.Builder
	many.WriteString(rules)
	for i := range busy {
		fmt.Fprintf(&many, "  - {key: shop, value: s%s, rate_limit: {requests_per_unit: 1, unit: year}}\n", shop(i))
	}
	d := startTwoWith(t, many.String())
	d.a.allowed(2, "user", "u1")
	for i := range busy {
		d.a.allowed(2, "shop", "s"+shop(i))
	}
	d.b.await("a report that leaves the rule out", func() bool { // The page shows that only until its next answer.
		return strings.Contains(testenv.Get(t, "http://"+d.b.AdminAddr+"/api/v1/rules?q=per-user").Body, `"partial":true`)
	})
	b := startBrowser(t)
	b.open("http://" + d.b.AdminAddr + "/")
	b.see("#replica-list", "4,002")

	b.fill("#rule-search", "per-user")
	b.see("#rule-list tbody", "local 2 0")
	b.fill("#rule-search", "trial-limit")
	b.see("#rule-list tbody", "local 0 0 0")
	assert.Empty(t, b.complaints)
}
