package feed

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

func TestASetupListsWhatIsUsed(t *testing.T) {
	f := New(configtest.Rules(t, "rules.yaml", `
domain: shop
attributes:
  unused: {header: x-unused}
  user: {header: X-User}
  alias: {header: x-user}
  odd: {metadata: ["a b", "c:d", "100%~"]}
limits:
  - {name: a, per: [user, alias, odd], rate: 1/day, cost: {response_header: X-Cost}}
`).Domains[0])
	assert.Equal(t, Setup("address end header:x-user host metadata:a+b:c~3Ad:100~25~7E method path response_header:x-cost"), f.Setup)
	assert.Empty(t, f.Lacks(f.Setup+" route"))
	assert.Equal(t, []Part{End, "header:x-user"}, f.Lacks("address header:x-users metadata:a+b:c~3Ad:100~25~7E response_header:x-cost"))

	sent := []limits.Entry{{Key: RequestKey}, {Key: "header:x-user", Value: "u"}, {Key: "user", Value: "v"}, {Key: RemoteAddressKey, Value: "192.0.2.1"}}
	assert.ElementsMatch(t, []limits.Entry{{Key: "user", Value: "u"}, {Key: "alias", Value: "u"}, {Key: "address", Value: "192.0.2.1"}},
		f.ReadRequest(sent, nil).Attributes)
}

func TestClientAddress(t *testing.T) {
	for _, c := range []struct {
		forwardedFor string
		hops         int
		want         string
	}{
		{"192.0.2.1", 0, "peer"}, {"192.0.2.1", 1, "192.0.2.1"}, {"192.0.2.1", 2, "peer"}, {"", 1, "peer"},
		{"192.0.2.1 , 2001:db8::1,192.0.2.3", 2, "2001:db8::1"}, {"192.0.2.1,,192.0.2.3", 2, "peer"}, {"192.0.2.1, junk", 1, "peer"},
	} {
		assert.Equal(t, c.want, ClientAddress("peer", c.forwardedFor, c.hops), c)
	}
}

func FuzzReceipt(f *testing.F) {
	want := Receipt{Reservations: "opaque", Chargings: []policy.Charging{
		{},
		{Statuses: []policy.StatusRange{{First: 401, Last: 401}, {First: 500, Last: 599}}, Cost: policy.Cost{Kind: policy.HeaderCost, Header: "x-a|b"}},
		{Cost: policy.Cost{Kind: policy.TokenCost, Prices: policy.Tokens{Input: 1, Output: 5}}},
	}}
	got, err := ParseReceipt(want.String())
	require.NoError(f, err)
	assert.Equal(f, want, got)
	for _, seed := range []string{want.String(), "", " ", "/0/0/0 x", "/0/0/0/0/1 x", "/9/0/0/0,"} {
		f.Add(seed, "1 2 3 4 1")
	}
	f.Fuzz(func(t *testing.T, text, usage string) {
		ending := Ending{{Key: ReceiptKey, Value: text}, {Key: UsageKey, Value: usage}, {Key: "response_header:x-a~7Cb", Value: usage}}
		receipt, err := ending.Receipt()
		if err != nil {
			return
		}
		again, err := ParseReceipt(receipt.String())
		require.NoError(t, err)
		assert.Equal(t, receipt, again)
		for i := range receipt.Chargings {
			assert.LessOrEqual(t, ending.Cost(&receipt.Chargings[i], 1), uint64(1<<53))
		}
	})
}
