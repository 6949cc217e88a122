package admin

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/overrides"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/offline/explain"
)

func TestInspectSpendsNothingAndResetClearsACooldown(t *testing.T) {
	p := newPort(t, shop, Options{})
	client, login := p.client(), inShop("login=alice")
	inspect := func() Counter {
		answer, err := client.Inspect(t.Context(), login)
		require.NoError(t, err)
		return answer.Counters[0]
	}
	assert.False(t, inspect().Refusing)
	assert.Equal(t, 1, p.allowed(2, login))
	assert.True(t, inspect().Refusing)
	assert.InDelta(t, 72*3600, inspect().Cooldown, 600)

	answer, err := client.Reset(t.Context(), login)
	require.NoError(t, err)
	assert.EqualValues(t, 1, *answer.Counters[0].Cleared)
	assert.Zero(t, inspect().Cooldown)
	assert.Equal(t, 1, p.allowed(2, login))
	assert.Equal(t, "login=alice", p.logs.FilterMessage("Counter reset").All()[0].ContextMap()["descriptor"])
}

func TestAnOverrideChangesOneLimitOfOneDescriptor(t *testing.T) {
	p := newPort(t, shop, Options{})
	client := p.client()
	set := func(q OverrideRequest) string {
		q.For = "1h"
		o, err := client.SetOverride(t.Context(), q)
		require.NoError(t, err)
		return o.ID
	}
	set(OverrideRequest{Target: inShop("api_key=k1"), Limit: "burst", Amount: new(uint64(100))})
	assert.Equal(t, 3, p.allowed(10, inShop("api_key=k1")), "the month's limit stands")
	assert.Equal(t, 1, p.allowed(10, inShop("api_key=k2")))

	set(OverrideRequest{Target: inShop("api_key=k3"), Unlimited: true})
	assert.Equal(t, 10, p.allowed(10, inShop("api_key=k3")))

	own := Target{Domain: "shop", Descriptor: "partner=p1", OwnLimit: "1 per day"}
	set(OverrideRequest{Target: own, Amount: new(uint64(4))})
	assert.Equal(t, 4, p.allowed(10, own))

	first := set(OverrideRequest{Target: inShop("user=u1"), Unlimited: true})
	second := set(OverrideRequest{Target: inShop("user=u1"), Limit: "free", Amount: new(uint64(0))})
	assert.Equal(t, first, second, "the second replaces the first, though only it names the limit")
	assert.Zero(t, p.allowed(10, inShop("user=u1")))
	_, err := client.RemoveOverride(t.Context(), second)
	require.NoError(t, err)
	assert.Equal(t, 2, p.allowed(10, inShop("user=u1")))
}

func TestTheLaterOverrideWinsAndZeroBlocksEveryLimit(t *testing.T) {
	p := newPort(t, shop, Options{})
	key := Target{Domain: "shop", Descriptor: "api_key=k"}
	set := func(change string) overrides.Override {
		return ask[overrides.Override](p, "POST /api/v1/overrides", `{"domain": "shop", "descriptor": "api_key=k", "for": "1h", `+change+`}`)
	}
	set(`"limit": "burst", "amount": 2`)
	lifted := set(`"unlimited": true`)
	assert.Equal(t, 9, p.allowed(9, key))
	require.Equal(t, lifted.ID, set(`"amount": 0`).ID)
	assert.Zero(t, p.allowed(9, key))
	ask[overrides.Override](p, "DELETE /api/v1/overrides/"+lifted.ID, "")
	assert.Equal(t, 2, p.allowed(9, key), "the earlier one is back")
}

func TestARaiseNamesThoseWhoShareIt(t *testing.T) {
	for _, hide := range []bool{false, true} {
		p := newPort(t, shop+"  - {key: ip, cidr: 10.0.0.0/8, share_threshold: true, rate_limit: {requests_per_unit: 2, unit: day}}", Options{HideValues: hide})
		set := func(amount string) overrides.Override {
			return ask[overrides.Override](p, "POST /api/v1/overrides", `{"domain": "shop", "descriptor": "ip=10.0.0.1", "for": "1h", "amount": `+amount+`}`)
		}
		assert.Empty(t, set("1").SharedWith)
		assert.Equal(t, []string{"ip=10.0.0.0/8"}, set("5").SharedWith)
		assert.Equal(t, 5, p.allowed(9, Target{Domain: "shop", Descriptor: "ip=10.0.0.2"}))
		assert.Len(t, ask[Inspection](p, "POST /api/v1/inspect", `{"domain": "shop", "descriptor": "ip=10.0.0.2"}`).Overrides, 1)
	}
}

func TestBadRequestsNameTheCause(t *testing.T) {
	p := newPort(t, shop, Options{})
	const set = "POST /api/v1/overrides"
	for _, c := range []struct {
		route, descriptor, rest string
		status                  int
		cause                   string
	}{
		{set, "user=u", `, "unlimited": true`, 400, "want a duration from 1s to 31d"},
		{set, "user=u", `, "unlimited": true, "for": "745h"`, 400, "want a duration"},
		{set, "user=u", `, "unlimited": true, "for": "-1h"`, 400, "want a duration"},
		{set, "user=u", `, "for": "1h"`, 400, "either an amount or unlimited"},
		{set, "user=u", `, "for": "1h", "amount": 1, "unlimited": true`, 400, "either an amount or unlimited"},
		{set, "user=u", `, "for": "1h", "amount": 1000000000001`, 400, "the most is 1000000000000"},
		{set, "user=u", `, "for": "1h", "amount": -1`, 400, "amount"},
		{set, "user=u", `, "for": "1h", "ammount": 1`, 400, "ammount"},
		{set, "user=u", `, "for": "1h", "amount": 1, "limit": "pro"`, 400, "only: free"},
		{set, "api_key=k", `, "for": "1h", "amount": 1`, 400, "which limit the amount is for: burst, month"},
		{set, "User=u", `, "for": "1h", "amount": 1`, 404, "letter case"},
		{set, "office=1", `, "for": "1h", "amount": 1`, 404, "no limit applies"},
		{"POST /api/v1/inspect", "user", "", 400, "want key=value"},
		{"POST /api/v1/inspect", "user=u", `, "own_limit": "lots"`, 400, "100 per minute"},
		{"POST /api/v1/explain", "user=" + strings.Repeat("u", maxBody), "", 400, "too large"},
		{"POST /api/v1/explain", strings.Repeat("user=u,", maxEntries) + "user=u", "", 400, "at most 64"},
		{"DELETE /api/v1/overrides/1", "", "", 404, "no such override"},
		{"GET /api/v1/rules?offset=-1", "", "", 400, "want a whole number"},
		{"GET /api/v1/rules?q=a+b+c+d+e+f+g+h+i", "", "", 400, "at most 8 words"},
	} {
		w := p.send(local, c.route, fmt.Sprintf(`{"domain": "shop", "descriptor": %q%s}`, c.descriptor, c.rest))
		assert.Equal(t, c.status, w.Code, c.cause)
		assert.Contains(t, w.Body.String(), c.cause)
	}
	assert.Empty(t, p.Overrides.List())
}

func TestOverridesWhenTheBoardIsFullOrOutOfReach(t *testing.T) {
	p := newPort(t, shop, Options{})
	set := func(user int) *httptest.ResponseRecorder {
		return p.send(local, "POST /api/v1/overrides", fmt.Sprintf(`{"domain": "shop", "descriptor": "user=%d", "amount": 9, "for": "1h"}`, user))
	}
	for user := range board.MaxNotes {
		require.Equal(t, http.StatusOK, set(user).Code)
	}
	assert.Equal(t, http.StatusConflict, set(-1).Code)

	p.link.Cut.Store(true)
	assert.Equal(t, http.StatusServiceUnavailable, set(0).Code)
	list := ask[Overrides](p, "GET /api/v1/overrides", "")
	assert.Len(t, list.Overrides, board.MaxNotes)
	assert.Contains(t, list.Warning, "Cannot use Redis")
}

func TestRulesAreSearchedAndPaged(t *testing.T) {
	rules := shop
	for i := range 60 {
		rules += fmt.Sprintf("  - {key: tenant, value: t%02d, rate_limit: {unlimited: true}}\n", i)
	}
	p := newPort(t, rules, Options{})
	first := ask[Rules](p, "GET /api/v1/rules", "")
	assert.Equal(t, 65, first.Matching)
	require.Len(t, first.Rules, rulesPerPage)
	assert.Equal(t, Rule{
		Domain: "shop", Path: "user", Source: "rules.yaml:6", Name: "free", Rate: "2 per day", Algorithm: "token_bucket", FailureMode: "local",
	}, first.Rules[0])
	assert.Equal(t, "exempt", first.Rules[4].Rate)

	last := ask[Rules](p, "GET /api/v1/rules?q=SHOP+Tenant&offset=50", "")
	assert.Equal(t, 60, last.Matching)
	require.Len(t, last.Rules, 10)
	assert.Equal(t, "tenant=t50", last.Rules[0].Path)
	assert.Empty(t, ask[Rules](p, "GET /api/v1/rules?offset=1000", "").Rules)
}

func TestExplainUsesTheRulesInForce(t *testing.T) {
	p := newPort(t, shop, Options{})
	assert.True(t, ask[explain.Explanation](p, "POST /api/v1/explain", `{"domain": "shop", "descriptor": "user=u"}`).Matched)
	miss := ask[explain.Explanation](p, "POST /api/v1/explain", `{"domain": "shpo", "descriptor": "user=u"}`)
	assert.Contains(t, miss.Hints[0].Text, "shop")
}

func TestTheClientTakesEveryFormOfAddress(t *testing.T) {
	p := newPort(t, shop, Options{})
	url := p.client().Addr
	hostPort := strings.TrimPrefix(url, "http://")

	t.Chdir(t.TempDir()) // A socket's path must be short.
	socket, err := net.Listen("unix", "admin.sock")
	require.NoError(t, err)
	server := &httptest.Server{Listener: socket, Config: &http.Server{Handler: p.handler}}
	server.Start()
	defer server.Close()

	for _, addr := range []string{url + "/", hostPort, strings.TrimPrefix(hostPort, "127.0.0.1"), "unix:admin.sock"} {
		_, err := Client{Addr: addr, Token: "from a file\r\n"}.Top(t.Context(), time.Minute)
		assert.NoError(t, err, addr)
	}
	_, err = Client{Addr: url + "/elsewhere"}.Top(t.Context(), time.Minute)
	assert.ErrorContains(t, err, "does not answer like the admin port")
}

func TestTheRefusalOfALargeTableReachesWhoeverSendsIt(t *testing.T) {
	client := newPort(t, shop, Options{Token: "right", ReadToken: "look"}).client()
	large := "value\n" + strings.Repeat("again\n", 5_000_000)
	for token, want := range map[string]string{"right": "the table is unchanged", "look": "token"} {
		client.Token = token
		_, err := client.SyncTable(t.Context(), "customers", TableFile{Name: "customers.csv"}, strings.NewReader(large), tables.SyncOptions{})
		require.ErrorContains(t, err, want)
	}

	// Many clients send all of a body before they read.
	conn, err := net.Dial("tcp", strings.TrimPrefix(client.Addr, "http://"))
	require.NoError(t, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "PUT /api/v1/tables/customers HTTP/1.0\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(large), large)
	require.NoError(t, err)
	answer, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.Contains(t, string(answer), "the table is unchanged")
}
