package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/tablefile"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/secret"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/membackend"
)

const gateway = `
attributes:
  key: {header: x-api-key}
  org: {parent_of: key, table: keys}
limits:
  - {name: office, when: {address: 203.0.113.0/24}, exempt: true}
  - {name: blocked, when: {address: {table: blocked}}, rate: 0/second}
  - {name: burst, per: org, rate: 10/second, burst: 20}
  - {name: month, when: {org: {table: orgs, group: pro}}, per: org, rate: 1000000/month, notify_at: [0.8]}
  - {name: month, per: org, rate: 1000/month}
  - {name: exports, when: {method: POST, path: /reports/*/export}, per: org, in_flight: 2}
  - {name: logins, when: {path: /login}, per: address, rate: 5/15m, charge_on: [401], cooldown: [15m, 1h]}
  - {name: tokens, when: {path: /v1/*}, per: org, rate: 2000000/day, cost: {input_tokens: 1, output_tokens: 5}}
`

var noon = time.Date(2027, 3, 10, 12, 0, 0, 0, time.UTC)

// service is an engine with the domain "api", whose files are given without their first line.
type service struct {
	*engine.Engine
	tb testing.TB
}

func newService(tb testing.TB, files ...string) service {
	s := service{engine.New(engine.Options{Store: membackend.New(1000, nil), Fallback: membackend.New(1000, nil)}), tb}
	var named []config.File
	for i, text := range files {
		named = append(named, config.File{Name: fmt.Sprint(i, ".yaml"), Data: []byte("domain: api\n" + text)})
	}
	loaded := config.Parse(named, config.Options{})
	require.NoError(tb, loaded.Err())
	s.SetRules(loaded.Rules)
	return s
}

func newGateway(tb testing.TB) service {
	s := newService(tb, gateway)
	s.table("keys", "value,parent\nk1,acme\nk2,acme\nk3,globex\n"+secret.Sum("k4").Row()+",initech")
	s.table("orgs", "value,group,month\nacme,pro,\ninitech,pro,77")
	s.table("blocked", "value\n198.51.100.0/24")
	return s
}

func (s service) table(name, csv string) {
	sheet := tablefile.Read(name, strings.NewReader(csv), tablefile.Format{})
	require.NotNil(s.tb, sheet.Table)
	s.SetTables(s.Tables().With(name, sheet.Table))
}

func (s service) call(form limits.Form, text string) *limits.Call {
	entries, err := limits.ParseEntries(text)
	require.NoError(s.tb, err)
	return &limits.Call{Domain: "api", Descriptors: []limits.Descriptor{{Form: form, Entries: entries}}}
}

func (s service) decide(text string) *engine.Verdict {
	return s.Decide(s.call(limits.Request, text), noon)
}

// expand shows what the list makes of entries: "NAME AMOUNT WHO" for each limit, and what is unusual about it.
func (s service) expand(form limits.Form, text string) string {
	var x limits.Expansion
	list, given := s.Rules().Domain("api").List, &s.call(form, text).Descriptors[0]
	if form == limits.Client {
		entries, match := list.Client(given.Entries, s.Tables().At(noon))
		for _, l := range match.Limits {
			x.Add(limits.Descriptor{Entries: entries, Match: &limits.Match{Rule: l.Rule, Limits: []*limits.Limit{l}}})
		}
	} else {
		list.Expand(&x, given, 1, s.Tables().At(noon))
	}
	var lines []string
	for _, d := range x.Descriptors {
		switch {
		case d.Match.Rule == nil:
			continue
		case d.Match.Rule.Exempt:
			lines = append(lines, d.Match.Rule.Key+" exempt")
			continue
		}
		line := fmt.Sprintf("%s %d %s", d.Match.Rule.Key, d.Match.Limits[0].Amount, limits.FormatEntries(d.Entries))
		if d.Phase == limits.Reserve {
			line += fmt.Sprint(" reserves ", d.Cost)
		} else if d.Cost > 1 {
			line += fmt.Sprint(" costs ", d.Cost)
		}
		if d.Match.Unread {
			line += " unread"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

func (s service) expect(form limits.Form, want map[string]string) {
	s.tb.Helper()
	for text, items := range want {
		assert.Equal(s.tb, items, s.expand(form, text), text)
	}
}

func TestItemsThatApply(t *testing.T) {
	const acme = "burst 10 org=acme; month 1000000 org=acme"
	newGateway(t).expect(limits.Request, map[string]string{
		"key=k1,path=/":                          acme,
		"path=/,key=k2,key=k3":                   acme,
		"key=k3":                                 "burst 10 org=globex; month 1000 org=globex",
		"key=k4":                                 "burst 10 org=initech; month 77 org=initech",
		"key=k1,address=203.0.113.9":             "office exempt",
		"key=k1,address=[::ffff:203.0.113.9]:80": "office exempt",
		"key=k1,address=198.51.100.7":            "blocked 0 limit=blocked; " + acme,
		"key=k1,method=post,path=/reports/7/export?x=1": acme + "; exports 2 org=acme reserves 1",
		"key=k1,method=GET,path=/reports/7/export":      acme,
		"key=k1,path=/login,address=2001:DB8::1":        acme + "; logins 5 address=2001:db8::/64 reserves 1",
		"key=made-up,address=192.0.2.1:443":             "burst 10 address=192.0.2.1; month 1000 address=192.0.2.1",
		"key=,address=nonsense":                         "burst 10 address=; month 1000 address=",

		"address=192.0.2.1,key=" + secret.Sum("k4").Row(): "burst 10 address=192.0.2.1; month 1000 address=192.0.2.1",
	})
}

func TestTokensReserved(t *testing.T) {
	newService(t, `limits: [{name: t, rate: 20000/day, cost: {input_tokens: 2, output_tokens: 5}}]`).expect(limits.Request, map[string]string{
		"path=/":                                 "t 20000 limit=t reserves 2000",
		"rls.body_bytes=0":                       "t 20000 limit=t reserves 0",
		"rls.body_bytes=400":                     "t 20000 limit=t reserves 2200",
		"rls.body_bytes=400,rls.max_tokens=10":   "t 20000 limit=t reserves 250",
		"rls.body_bytes=400000,rls.max_tokens=1": "t 20000 limit=t reserves 2005",
		"rls.max_tokens=-1":                      "t 20000 limit=t reserves 2000",
		"rls.max_tokens=18446744073709551615":    "t 20000 limit=t reserves 20000",
	})
}

func TestRequestWhoseEndIsNotReported(t *testing.T) {
	newGateway(t).expect(limits.Unfollowed, map[string]string{
		"key=k3,method=POST,path=/reports/7/export": "burst 10 org=globex; month 1000 org=globex",
		"key=k3,path=/v1/chat":                      "burst 10 org=globex; month 1000 org=globex; tokens 2000000 org=globex costs 4096",
	})
}

func TestOtherSpellingsGainNothing(t *testing.T) {
	s := newService(t, `
limits:
  - {name: probes, when: {path: [/health, /public/*]}, exempt: true}
  - {name: a, when: {path: /cheap/*}, rate: 100/minute}
  - {name: a, when: {path: /login}, rate: 5/minute, cost: 2}
  - {name: b, when: {path: /cheap/*}, rate: 100/hour}
  - {name: b, when: {path: {regex: /Admin/.*}}, per: path, rate: 7/minute}
  - {name: c, when: {host: "*.Example.com"}, unless: {path: /open/*}, per: host, rate: 9/minute}
`)
	for _, path := range []string{
		"/login", "//login", "/%6cogin", "/a/../login", "/login;x", "/login/", "/LOGIN", "/login?a", "/login#a", "/./login",
		"/a/..;/login", `/a\..\login`, "/a%2F..%2Flogin", "/%zz/../%6Cogin", "/../login", "/public/../login", "/health/../login",
	} {
		assert.Equal(t, "a 5 limit=a costs 2", s.expand(limits.Request, "path="+path), path)
	}
	s.expect(limits.Request, map[string]string{
		"path=/health":                             "probes exempt",
		"path=/HEALTH,host=a.example.com":          "c 9 host=a.example.com",
		"path=/open/x,host=a.example.com":          "",
		"path=/open/../x,host=A.EXAMPLE.com.:8443": "c 9 host=a.example.com",
		"path=/cheap/../login":                     "a 5 limit=a costs 2; b 100 limit=b",
		"path=/cheap/../admin//X":                  "a 100 limit=a; b 7 path=/admin/x; b 100 limit=b",
		"path=/ADMIN/":                             "b 7 path=/admin",
	})
}

func TestAPathThatPicksTwoItemsPaysTheMore(t *testing.T) {
	newService(t, `
limits:
  - {name: a, when: {path: /login*}, rate: 5/minute, charge_on: [401]}
  - {name: a, when: {path: /chat*}, rate: 900/minute, cost: tokens}
  - {name: a, rate: 100/minute}
`).expect(limits.Request, map[string]string{
		"path=/login":           "a 5 limit=a reserves 1",
		"path=/login/../search": "a 5 limit=a",
		"path=/search/../chat":  "a 900 limit=a reserves 90; a 100 limit=a",
	})
}

func TestDeclaredAttributes(t *testing.T) {
	newService(t, `
attributes:
  token: {header: Authorization}
  user: {query: user}
  address: {ipv6_prefix: 48}
limits:
  - {name: a, per: [user, token], rate: 1/s}
`).expect(limits.Request, map[string]string{
		"token=bEARER   t1,path=/?x=1&%75ser=a%62&user=c": "a 1 token=t1,user=ab",
		"token=Basic abc":         "a 1 token=Basic abc,user=",
		"address=2001:db8:1:2::3": "a 1 address=2001:db8:1::/48",
	})
}

func TestExemptionStaysInItsFile(t *testing.T) {
	s := newService(t,
		"when: {host: shop}\nlimits: [{name: shop, rate: 0/s}, {name: office, when: {address: 10.0.0.0/8}, exempt: true}]",
		"limits: [{name: all, rate: 1/hour}]")
	assert.Equal(t, "all 1 limit=all", s.expand(limits.Request, "host=blog,address=10.0.0.1"))
	assert.Equal(t, engine.Allowed, s.decide("host=shop,address=10.0.0.1").Code)
	assert.Equal(t, "all", s.decide("host=shop,address=10.0.0.1").Cause.Limit.Name)
}

func TestWhichItemsShareACounter(t *testing.T) {
	s := newService(t, `
attributes: {user: {header: x-user}}
limits:
  - {name: a, when: {method: GET}, per: user, rate: 1/hour, shadow_mode: true}
  - {name: a, when: {method: GET}, per: user, rate: 10/hour}
  - {name: a, when: {method: PUT}, per: user, rate: 20/hour}
  - {name: a, when: {method: POST}, per: user, rate: 20/day}
  - {name: a, when: {method: HEAD}, per: address, rate: 20/hour}
  - {name: b, when: {method: GET}, per: user, rate: 10/hour}
`)
	counters := func(text string) (all []limits.CounterID) {
		for _, o := range s.decide(text).Outcomes {
			all = append(all, o.Counter)
		}
		return all
	}
	get := counters("method=GET,user=1.2.3.4")
	require.Len(t, get, 3)
	assert.Equal(t, get[1:2], counters("method=PUT,user=1.2.3.4"), "usage follows a client to another item of the name")
	distinct := map[limits.CounterID]bool{get[0]: true, get[1]: true, get[2]: true}
	for _, text := range []string{"method=POST,user=1.2.3.4", "method=PUT,address=1.2.3.4", "method=HEAD,address=1.2.3.4", "method=PUT,user=x"} {
		distinct[counters(text)[0]] = true
	}
	assert.Len(t, distinct, 7)
}

func TestRefusedRequestSpendsNothing(t *testing.T) {
	s := newService(t, "limits: [{name: all, rate: 10/day}, {name: posts, when: {method: POST}, rate: 1/day}]")
	for range 20 {
		s.decide("method=POST")
	}
	assert.EqualValues(t, 8, s.decide("method=GET").Outcomes[0].Remaining())
}

func TestRowInAPoolHasItsOwnCounter(t *testing.T) {
	s := newService(t, `
attributes: {key: {header: k}, org: {parent_of: key, table: keys}}
limits:
  - {name: pool, when: {key: {table: keys}}, per: org, rate: 10/day}
  - {name: each, when: {org: {table: orgs}}, per: key, rate: 10/day}
`)
	s.table("keys", "value,parent,pool\nk1,acme,\nk2,acme,50")
	s.table("orgs", "value,each\nacme,30")
	s.expect(limits.Request, map[string]string{
		"key=k1": "pool 10 org=acme; each 30 key=k1",
		"key=k2": "pool 50 key=k2,org=acme; each 30 key=k2",
	})
	s.expect(limits.Client, map[string]string{"org=acme,key=k2": "pool 50 key=k2,org=acme", "key=k2": "each 30 key=k2"})
}

func TestUnreadTables(t *testing.T) {
	s := newGateway(t)
	s.SetTables(s.Tables().With("orgs", nil).With("blocked", nil))
	s.expect(limits.Request, map[string]string{
		"key=k3,address=198.51.100.7": "burst 10 org=globex; month 1000000 org=globex unread",
		"address=192.0.2.1":           "burst 10 address=192.0.2.1; month 1000 address=192.0.2.1",
	})
	s.SetTables(s.Tables().With("keys", nil))
	s.expect(limits.Request, map[string]string{"key=k3": "burst 10 key=k3 unread; month 1000000 key=k3 unread"})

	s = newService(t, `
limits:
  - {name: friends, when: {address: {table: t}}, exempt: true}
  - {name: a, when: {address: {table: t}}, rate: unlimited}
  - {name: a, rate: 5/s}
  - {name: strangers, unless: {address: {table: t}}, rate: 0/s}
`)
	s.SetTables(table.Set{}.With("t", nil))
	s.expect(limits.Request, map[string]string{"address=192.0.2.1": "a 5 limit=a unread"})
}

func TestClientsAsOperatorsNameThem(t *testing.T) {
	const others = "; exports 2 %[1]s; tokens 2000000 %[1]s"
	newGateway(t).expect(limits.Client, map[string]string{
		"org=acme":      fmt.Sprintf("burst 10 %[1]s; month 1000000 %[1]s"+others, "org=acme"),
		"org=initech":   fmt.Sprintf("burst 10 %[1]s; month 77 %[1]s"+others, "org=initech"),
		"limit=blocked": "blocked 0 limit=blocked",
		"key=k1":        "",
		"address=2001:db8::9": fmt.Sprintf("burst 10 %[1]s; month 1000 %[1]s; exports 2 %[1]s; logins 5 %[1]s; tokens 2000000 %[1]s",
			"address=2001:db8::/64"),
	})
}

func TestAClientIsShownOnlyItsOwnPlan(t *testing.T) {
	s := newService(t, `
limits:
  - {name: a, when: {path: /v1/*, peer: {table: t, group: pro}}, per: peer, rate: 900/day}
  - {name: a, when: {path: /v1/*, method: PUT}, per: peer, rate: 5/day}
  - {name: a, when: {path: /v1/*}, per: peer, rate: 10/day}
`)
	s.table("t", "value,group\nacme,pro")
	s.expect(limits.Client, map[string]string{"peer=acme": "a 900 peer=acme", "peer=other": "a 5 peer=other; a 10 peer=other"})
}

func TestDigestFindsTheCounter(t *testing.T) {
	s := newService(t, "attributes: {key: {header: k}}\nlimits: [{name: a, per: key, rate: 5/day}]")
	spent := s.decide("key=k1").Outcomes[0].Counter
	assert.NotEqual(t, spent, s.decide("key=" + secret.Sum("k1").Row()).Outcomes[0].Counter, "a client cannot pass for another")

	call := s.call(limits.Client, "key=x")
	call.Descriptors[0].Entries[0].Value = secret.Masked{Digest: secret.Sum("k1")}.StandIn()
	v, err := s.Inspect(call, noon)
	require.NoError(t, err)
	assert.Equal(t, spent, v.Outcomes[0].Counter)
}

func TestTreeBesideAList(t *testing.T) {
	s := newService(t, "limits: [{name: list, rate: 5/day}]", "descriptors: [{key: path, rate_limit: {name: tree, unit: day, requests_per_unit: 5}}]")
	names := func(form limits.Form, text string) (all []string) {
		for _, o := range s.Decide(s.call(form, text), noon).Outcomes {
			all = append(all, o.Limit.Name)
		}
		return all
	}
	assert.Equal(t, []string{"tree"}, names(limits.Ordered, "path=/"))
	assert.Equal(t, []string{"list"}, names(limits.Request, "path=/"))
	assert.Equal(t, []string{"list"}, names(limits.Ordered, "method=GET,path=/"))
	assert.Empty(t, names(limits.Ordered, "remote_address=192.0.2.1"))
}

func TestReserveFitsAnOverridesAmount(t *testing.T) {
	s := newService(t, "limits: [{name: a, per: peer, rate: 100000/day, cost: tokens}]")
	id := s.call(limits.Client, "peer=p").Descriptors[0].ID("api")
	s.SetOverrides([]engine.Override{{Descriptor: id, Amount: 100, Until: noon.Add(time.Hour)}})
	v := s.decide("peer=p")
	require.Equal(t, engine.Allowed, v.Code)
	assert.EqualValues(t, 100, v.Receipt()[0].Estimate)
}

func TestItemsAreNoAlternativesUnderQuotaMode(t *testing.T) {
	e := engine.New(engine.Options{Store: membackend.New(10, nil), Quota: true})
	s := newService(t, "limits: [{name: a, rate: 0/day}, {name: b, rate: 9/day}]")
	e.SetRules(s.Rules())
	assert.Equal(t, engine.Refused, e.Decide(s.call(limits.Request, "path=/"), noon).Code)
}

func TestACustomersOwnMonthHoldsUnderEveryItemOfTheName(t *testing.T) {
	s := newGateway(t)
	for _, group := range []string{"pro", "free"} {
		s.table("orgs", "value,group,starts\nacme,"+group+",2026-01-17")
		month := s.decide("key=k1").Outcomes[1]
		assert.Equal(t, time.Date(2027, 3, 17, 0, 0, 0, 0, time.UTC), noon.Add(month.Reset), group)
	}
}
