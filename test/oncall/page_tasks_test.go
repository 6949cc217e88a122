package oncall

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	rlscommon "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

var taskRules = `
domain: api
failure_mode: local
algorithm: token_bucket
descriptors:
  - {key: visitor, rate_limit: {name: everyone, requests_per_unit: 20, unit: year, count_by: []}}
  - key: customer
    table: customers
    rate_limits:
      - {name: burst, requests_per_unit: 1000, unit: day}
      - {name: "this year's", algorithm: fixed_window, requests_per_unit: 100, unit: year, time_zone: UTC}
  - {key: user, rate_limit: {name: per-user, requests_per_unit: 1, unit: year}}
  - {key: country, values: [at, be, ch, dk, estonia], rate_limit: {name: countries, requests_per_unit: 1, unit: year}}
  - {key: ` + strings.Repeat("k", 40) + `, value: ` + strings.Repeat("v", 500) + `, rate_limit: {name: ` + strings.Repeat("n", 200) + `, requests_per_unit: 0, unit: year}}
`

// The tasks of someone on call, on one replica's page while the calls go to the other.
func TestTasksOnThePage(t *testing.T) {
	t.Parallel()
	many := taskRules
	for i := range 2000 {
		many += fmt.Sprintf("  - {key: shop, value: s%d., rate_limit: {requests_per_unit: 10, unit: year}}\n", i)
	}
	d := startTwoWith(t, many)
	b := startBrowser(t)
	b.open("http://" + d.b.AdminAddr + "/")

	blamesNobodyForASharedCounter(t, b, d)
	unblocksACustomer(t, b, d)
	staysOnTheCounterThatWasPicked(t, b, d)
	countsEachOfThousandsOfRules(b, d)
	showsAwkwardValues(t, b, d)
	searchesAndPages(t, b, d)
	assert.Empty(t, b.complaints)
}

func blamesNobodyForASharedCounter(t *testing.T, b *browser, d deployment) {
	for i := range 300 {
		d.a.allowed(1, "visitor", fmt.Sprint("v", i))
	}
	b.see("#key-list", "visitor=*shared by all that match api 280")
	b.see("#findings", "on a counter that is shared by visitor=*")
	assert.NotContains(t, b.text("main"), "visitor=v")
	assert.Contains(t, d.b.run("top"), "api 'visitor=*' (shared by all that match)")
	d.b.awaitTop("--since 1h", 280)

	b.click("#findings button")
	b.see("#lookup-answer", "Clearing it or raising it does so for all of visitor=*")
	assert.Equal(t, "lookup-answer true", b.eval(`document.activeElement.id + " " + (document.activeElement.getBoundingClientRect().top < innerHeight)`))
	b.see("#lookup-answer", "refuses for")
	paste(t, b, "Clear its usage")
	b.see("#lookup-answer", "has room 20 of 20")
}

func unblocksACustomer(t *testing.T, b *browser, d deployment) {
	require.Zero(t, d.a.table(`set customers acme --group pro --amount "this year's=6" --by billing --reason contract`).code)
	d.a.await("the row", func() bool { return d.a.try("inspect api customer=acme").code == 0 })
	require.Equal(t, 6, d.a.allowed(7, "customer", "acme"))
	b.lookUp("customer=acme")
	b.see("#lookup-answer", "pro")
	b.see("#lookup-answer", fmt.Sprint(time.Now().UTC().Year()+1))
	b.see("#lookup-answer", "6 of 6")
	paste(t, b, "Give it 12 per year")
	b.see("#lookup-answer", "has room 6 of 12")

	d.a.run("override api user=u1 --amount 5000 --for 72h")
	b.lookUp("user=u1")
	b.see("#lookup-answer", "Override: 5000 per year for per-user, until "+time.Now().Add(72*time.Hour).Format("Jan 2, 2006"))
	b.see("#history-list", "row set customers acme")
	b.see("#history-list", "billing contract")
}

func staysOnTheCounterThatWasPicked(t *testing.T, b *browser, d deployment) {
	client, request := rlsv3.NewRateLimitServiceClient(testenv.Dial(t, d.a.GRPCAddr)), testenv.Request("api", "user=own")
	request.Descriptors[0].Limit = &rlscommon.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 3, Unit: typev3.RateLimitUnit_DAY}
	const button = `#key-list button[data-data*="user=own"]`
	call := func(times int) {
		for range times {
			_, err := client.ShouldRateLimit(t.Context(), request)
			require.NoError(t, err)
		}
	}
	call(10)
	b.see("#key-list", "user=own")
	b.click(button)
	b.see("#lookup-answer", "3 per day")
	b.click("#lookup-form button")
	b.eval(`new Promise(done => setTimeout(done, 500))`)
	assert.Contains(t, b.text("#lookup-answer"), "3 per day")

	b.eval(fmt.Sprintf(`document.querySelector(%q).focus()`, button))
	call(300)
	b.see("#key-list tbody tr", "user=own")
	assert.Contains(t, b.eval(`document.activeElement.dataset.data`), "user=own", "the focus has moved up with its row")
}

func countsEachOfThousandsOfRules(b *browser, d deployment) {
	for i := range 1200 {
		d.a.allowed(1, "shop", fmt.Sprint("s", i, "."))
	}
	d.a.allowed(7, "shop", "s1999.")
	d.b.allowed(8, "shop", "s1999.")
	b.fill("#rule-search", "s1999.")
	b.see("#rule-list tbody", "local 10 5")
	b.fill("#rule-search", "s1100.")
	b.see("#rule-list tbody", "local 1 0")
}

func showsAwkwardValues(t *testing.T, b *browser, d deployment) {
	const family, persian = "\U0001F468\u200d\U0001F469\u200d\U0001F467", "\u0645\u06cc\u200c\u0634\u0648\u062f"
	key, value := strings.Repeat("k", 40), strings.Repeat("v", 500)
	d.a.allowed(30, key, value)
	d.a.allowed(20, "user", family+persian+"ad\u200dmin")
	d.a.allowed(1, key+"x", value)
	d.a.run("override api " + key + "=" + value + " --amount 1 --for 1h --reason " + value)
	b.see("#key-list", family+persian+`ad\u200dmin`)
	b.fill("#rule-search", key)
	b.lookUp(key + "=" + value)
	for _, part := range []string{"#key-list", "#rule-list", "#override-list", "#unmatched-list", "#lookup-answer", "#history-list"} {
		b.see(part, value)
	}
	fitsAPhone(t, b)
	assert.Empty(t, b.eval(`[...document.querySelectorAll("td:not([class]), td.number:has(small)")].filter(c => c.offsetWidth < 100).map(c => c.innerText)`),
		"columns that the value has crushed")
}

func searchesAndPages(t *testing.T, b *browser, d deployment) {
	for words, want := range map[string]string{
		"ESTONIA": "countries", "country=estonia": "countries", "user=alice": "per-user",
		"fixed_window": "this year's", "1000 per day": "burst", "20/year": "everyone", "country rules.yaml:13": "countries",
	} {
		b.fill("#rule-search", "nothing-has-this")
		b.see("#rule-list", "No rule has all these words")
		b.fill("#rule-search", words)
		b.see("#rule-list tbody tr", want)
	}
	b.fill("#rule-search", "api")
	b.see("#rule-list .pager", "1 to 25 of 2,006")
	b.click("#rule-list .pager button:nth-child(2)")
	b.see("#rule-list .pager", "26 to 50")
	require.NoError(t, os.WriteFile(d.rules, []byte(taskRules), 0o600))
	b.see("#rule-list", "per-user")
	b.see("#history-list", "reload")
	assert.Empty(t, b.text("#rule-list .pager"))
}
