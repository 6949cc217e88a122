package replay

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/configtest"
)

func TestListNeedsNoDescriptors(t *testing.T) {
	rules := config.Result{Rules: configtest.Rules(t, "rules.yaml", `
domain: d
attributes: {user: {header: x-user}, key: {query: key}}
limits:
  - {name: logins, when: {method: POST, path: /login, host: shop.example}, per: address, rate: 2/day, charge_on: [401]}
  - {name: exports, when: {path: /export}, per: key, in_flight: 1}
  - {name: tokens, when: {path: /chat}, per: user, rate: 1000/day, cost: tokens}
`)}
	istio := func(second float64, path string, status, millis int) string {
		return line(second, "ann", fmt.Sprintf(`"method":"POST","authority":"shop.example:443","path":%q,"response_code":%d,"ms":%d`, path, status, millis),
			fmt.Sprintf(`"downstream_remote_address":"192.0.2.1:%d","bytes_received":40,"input_tokens":10,"output_tokens":590`, 1000+int(second)))
	}
	log := istio(0, "/login", 200, 1) + istio(1, "/login", 200, 1) + istio(2, "/login", 401, 1) + istio(3, "/LOGIN", 401, 1) + istio(4, "/login", 200, 1) +
		istio(5, "/export?key=a", 200, 2500) + istio(6, "/export?key=b", 200, 1) + istio(7, "/export?key=a", 200, 1) + istio(8, "/export?key=a", 200, 1) +
		istio(9, "/chat", 200, 1) + istio(10, "/chat", 200, 1) + istio(11, "/chat", 200, 1) + istio(12, "/other", 200, 1)
	refused := func(templates ...string) (map[string]string, []string) {
		o := options(t, "", templates...)
		o.Rules, o.Format.Domain = rules, ""
		report, err := try(t, o, log)
		require.NoError(t, err)
		assert.EqualValues(t, 13, report.Calls)
		found := map[string]string{}
		for _, l := range report.Limits {
			found[l.Name] = fmt.Sprint(l.MostRefused[0].Client, " ", l.Refused, " of ", l.Calls, ", peak ", l.PeakUse.Greatest)
		}
		return found, report.Notes
	}

	found, notes := refused("user={u}")
	assert.Equal(t, map[string]string{
		"logins": "address=192.0.2.1 1 of 5, peak 2", "exports": "key=a 1 of 4, peak 2", "tokens": "user=ann 1 of 3, peak 1800",
	}, found)
	assert.Empty(t, notes)

	found, notes = refused()
	assert.Contains(t, found["tokens"], "address=192.0.2.1")
	assert.Equal(t, []string{`no line has the field "x-user", so every request lacks the attribute user; name its field with --descriptor 'user={FIELD}'`}, notes)

	o := options(t, "")
	o.Rules = rules
	_, err := try(t, o, line(0, "ann"))
	assert.ErrorContains(t, err, "no line has a field for any attribute")
}
