package oncall

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPageOnAList(t *testing.T) {
	t.Parallel()
	d := startTwoWith(t, `
domain: api
attributes: {user: {header: x-user}}
limits:
  - {name: office, when: {address: 10.0.0.0/8}, exempt: true}
  - {name: per-user, per: user, rate: 3/month}
  - {name: posts, when: {method: POST}, rate: 100/month}
`)
	b := startBrowser(t)
	b.open("http://" + d.b.AdminAddr + "/")
	paste(t, b, "Try a call")

	assert.Equal(t, 3, d.a.allowed(10, "user", "noisy"))
	assert.Equal(t, 40, d.a.allowed(40, "address", "10.1.2.3"))
	b.see("#findings", "of calls were exempt")
	b.see("#rule-list", "when method=POST")
	b.see("#key-list tbody tr", "user=noisy api 7 per-user")
	b.click("#key-list tbody button")
	b.see("#lookup-answer", "0 of 3")
	paste(t, b, "Clear its usage")
	b.see("#lookup-answer", "3 of 3")

	b.fill("[name=descriptor]", "method=get,user=ann")
	b.click("#lookup-form button")
	b.see("#lookup-answer", "posts does not apply: it needs method=POST")
	b.see("#lookup-answer", "counted by user=ann")
	assert.Empty(t, b.complaints)
}
