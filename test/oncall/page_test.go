package oncall

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

// The parts share a browser, which is slow to start, and follow one night from calm to outage.
func TestStatusPage(t *testing.T) {
	t.Parallel()
	d := startTwo(t, "--admin-token", "t0ken")
	b := startBrowser(t)
	page := "http://" + d.b.AdminAddr + "/"

	b.open(page)
	b.see("#tiles", "Redis Up")
	b.see("#tiles", "Replicas 2")
	welcomesAFirstVisitor(t, b, d)
	showsTheTrafficOfAnotherReplica(t, b, d)
	looksDescriptorsUp(b)
	assert.Empty(t, b.eval(`performance.getEntriesByType("resource").map(r => r.name).filter(url => !url.startsWith(location.origin))`))
	fitsAPhone(t, b)
	assert.Empty(t, b.complaints)

	isClosedToOtherPages(t, b, d)
	asksForTheToken(t, b, d)

	b.open(page)
	b.complaints = nil
	saysWhatIsBroken(t, b, d)
	assert.Empty(t, b.complaints)
}

// paste runs a command as the page shows it, with nothing added.
func paste(t *testing.T, b *browser, purpose string) {
	t.Helper()
	b.see("main", purpose)
	line := b.eval(fmt.Sprintf(`[...document.querySelectorAll(".command")].find(c => c.innerText.includes(%q)).querySelector("code").textContent`, purpose))
	cmd := exec.Command("sh", "-c", `"$0"`+strings.ReplaceAll(strings.TrimPrefix(line, "envoy-rls"), " && envoy-rls ", ` && "$0" `), testenv.Binary(t))
	cmd.Env = []string{}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s: %s", line, output)
}

func welcomesAFirstVisitor(t *testing.T, b *browser, d deployment) {
	b.see("#welcome", "gRPC port, "+d.b.GRPCAddr)
	assert.NotContains(t, b.text("#findings"), "Nothing needs attention")
	paste(t, b, "Try a call")
	b.see("#findings", "Nothing needs attention")
	assert.Empty(t, b.text("#welcome"))
}

func showsTheTrafficOfAnotherReplica(t *testing.T, b *browser, d deployment) {
	d.a.allowed(43, "user", "noisy")
	for _, value := range append(hostile, strings.Repeat("long", 1000)) {
		d.a.allowed(4, "user", value)
	}
	d.a.allowed(3, "trial", "t1")
	d.a.allowed(1, "User", "<b>bold</b>")

	b.see("#key-list tbody tr", "user=noisy api 40 per-user 3 per month over limit")
	b.see("#unmatched-list", "User=<b>bold</b>")
	b.see("#key-list .pager", "Show all 9")
	b.click("#key-list .pager button")
	b.see("#key-list", `<img src=x onerror=\"document.title='markup'\">`)
	assert.Equal(t, "0", b.eval(`document.querySelectorAll("main img, main b").length`))

	b.see("#rule-list tbody tr", "28 48")
	b.see("#findings", "Most were calls of user=noisy, refused by the limit per-user in api")
	assert.Equal(t, "true", b.eval(`[".chart", ".spark"].every(c => document.querySelector(c + " .refused").getBBox().height > 0)`))

	b.click(`[name=kind][value=shadow]`)
	b.see("#key-list", "trial=t1 api 2 trial-limit")
	b.click(`[name=kind][value=refused]`)
	b.see("#key-list", "user=noisy")
	b.fill("#rule-search", "TRIAL")
	b.see("#rule-list tbody tr", "trial-limit")
	assert.Equal(t, "Allowed 1,Refused 0,Would refuse 2", b.eval(`[...document.querySelectorAll("#rule-list td.number")].map(c => c.dataset.label + " " + c.innerText)`))
	b.fill("#rule-search", "a b c d e f g h i")
	b.see("#rule-list", "at most 8 words")
	b.fill("#rule-search", "api")
}

func looksDescriptorsUp(b *browser) {
	b.click("#key-list tbody button")
	b.see("#lookup-answer", "0 of 3")
	paste(b.t, b, "Let it through")
	b.see("#override-list", "user=noisy api no limit")

	b.click("#unmatched-list button")
	b.see("#lookup-answer", "letter case")
	b.fill("[name=descriptor]", "user")
	b.click("#lookup-form button")
	b.see("#lookup-answer", "want key=value")
	b.fill("[name=descriptor]", "user=new")
	b.click("#lookup-form button")
	b.see("#lookup-answer", "has room 3 of 3")
}

func fitsAPhone(t *testing.T, b *browser) {
	for _, width := range []int{360, 800, 1280} {
		b.send("Emulation.setDeviceMetricsOverride", params{"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false})
		assert.Equal(t, "true", b.eval(`document.documentElement.scrollWidth <= innerWidth`), "no sideways scrolling at %d pixels", width)
		assert.Contains(t, b.text("nav"), "Look up")
	}
}

func isClosedToOtherPages(t *testing.T, b *browser, d deployment) {
	b.open("http://" + testenv.StartUpstream(t, nil) + "/")
	reset := `{"domain": "api", "descriptor": "user=--help"}`
	b.eval(fmt.Sprintf(`fetch("http://%s/api/v1/reset", {method: "POST", mode: "no-cors", body: %q}).catch(String)`, d.b.AdminAddr, reset))
	assert.Contains(t, d.b.run("inspect api user=--help"), "0 of 3")

	b.open("http://" + strings.Replace(d.b.AdminAddr, "127.0.0.1", "rebound.test", 1) + "/api/v1/top")
	b.see("body", "this needs the service's --admin-token")
}

func asksForTheToken(t *testing.T, b *browser, d deployment) {
	b.open("http://" + relay(t, d.b.AdminAddr) + "/")
	b.see("#token", "needs the service's --admin-token")
	b.see("#rule-list", "per-user")
	assert.NotContains(t, b.text("body"), "noisy")
	b.fill("#token-value", "wrong")
	b.click("#token button")
	b.see("#token", "token is wrong")
	b.fill("#token-value", "t0ken")
	b.click("#token button")
	b.see("#key-list", "user=noisy")
	assert.Empty(t, b.text("#token"))
}

func saysWhatIsBroken(t *testing.T, b *browser, d deployment) {
	require.NoError(t, os.WriteFile(d.rules, []byte(testenv.Replace(t, rules, "shadow_mode", "shadow_mod")), 0o600))
	d.redis.Kill()
	b.see("#findings", "The last reload of the rules failed")
	b.see("#findings", "rules.yaml:7")
	b.see("#findings", "On each replica's share: api")
	b.see("#tiles", "Replicas Unknown")
	assert.Contains(t, b.eval("document.title"), "Redis is down")

	d.b.Kill()
	b.see("#lost", "Lost contact with the service")
	b.lookUp("user=u1")
	b.see("#lookup-answer", "The service does not answer")
	require.NoError(t, os.WriteFile(d.rules, []byte(rules), 0o600))
	d.b.Restart()
	b.see("#lookup-answer", "user=u1 matches user")
}
