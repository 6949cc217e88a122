package script

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// Every later release must read these keys and values, so a change here is a new format and needs a migration.
func TestFormatOne(t *testing.T) {
	s := startServer(t)
	for _, c := range []struct{ rule, key, value string }{
		{
			"rate_limit: {algorithm: token_bucket, requests_per_unit: 3, unit: hour}",
			"p:rl1:Qjz-ko-Pl8tsghIusBUSig", "00892f2341641f4300000000000000400000000060e34641",
		},
		{
			"rate_limit: {algorithm: sliding_counter, requests_per_unit: 3, unit: hour}",
			"p:rl1:PCI1imKrOwVB79xcW17_aA", "0080f22241641f430000000000000040000000000000000000000000000000000080f22241641f430000000000000040",
		},
		{
			"rate_limit: {algorithm: sliding_log, requests_per_unit: 3, unit: hour}",
			"p:rl1:cRj78oxFW_Zuysibi9Zpbw", "00892f2341641f430000000000000000000000000000000000000000000000000080f22241641f4300892f2341641f43",
		},
		{
			"rate_limit: {algorithm: leaky_bucket, requests_per_unit: 3, unit: hour, max_wait: 1h}",
			"p:rl1:UX_85Zsy4O1sDk0FB3L1rA", "00892f2341641f4300000000000000400000000060e34641",
		},
		{
			"rate_limit: {requests_per_unit: 3, unit: month, time_zone: Asia/Tokyo}",
			"p:rl1:ohezOq0Df82TTEYRS9-lBg", "00f0816ae16d1f4300000000000000400000000000000000",
		},
		{
			"rate_limit: {requests_per_unit: 3, unit: second, retain: 1h}",
			"p:rl1:EUbzfI1ZfMac1I4gK2_MKQ", "00926c2341641f43000000000000f03f0000000000000000000000000000000000892f2341641f43000000000000f03f" +
				"000000000000f03f0000000000000000" + "0080f22241641f430000000000000840" + "00892f2341641f430000000000000840", // the notes, which may be missing
		},
		{
			"rate_limit: {requests_per_unit: 1, unit: hour, cooldown: 2h}, value: 'u*', share_threshold: true",
			"p:rl1:O64jQ6Vp0a6ot_QQ8tuelA", "0010417d44641f430000000000000040000000000000000000a9ccd747641f43",
		},
	} {
		var last stored
		e := engine.New(engine.Options{Store: storeFunc(func(r store.Request, results []store.Result) {
			_, keys := s.run(r.Now, &call{r.Ops, r.Others, results})
			last = keys[0]
		})})
		e.SetRules(configtest.Rules(t, "rules.yaml", "{domain: d, descriptors: [{key: user, "+c.rule+"}]}"))
		var v *engine.Verdict
		for _, at := range []time.Time{start, start.Add(time.Second)} {
			v = e.Decide(&limits.Call{Domain: "d", Descriptors: []limits.Descriptor{{Entries: []limits.Entry{{Key: "user", Value: "u1"}}}}}, at)
		}
		assert.Equal(t, c.key, Key("p:", v.Outcomes[0].Counter), c.rule)
		assert.Equal(t, c.value, hex.EncodeToString(last.value), c.rule)
	}
}

type storeFunc func(store.Request, []store.Result)

func (f storeFunc) Do(r store.Request, results []store.Result) { f(r, results) }
