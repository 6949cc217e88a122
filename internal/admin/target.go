package admin

import (
	"net/http"
	"time"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/offline/explain"
	"envoy-rls/internal/policy"
)

// maxEntries bounds the search for near misses, which anyone who reaches the port can start.
const maxEntries = 64

// Target names one descriptor. It travels in a request's body, which keeps clients' values out of URLs and their logs.
type Target struct {
	Domain     string `json:"domain"`
	Descriptor string `json:"descriptor"`          // key=value[,key=value...]
	OwnLimit   string `json:"own_limit,omitempty"` // the limit that Envoy sends with it, if any: "100 per minute"
}

// Call returns a call that has the target as its only descriptor.
func (t Target) Call() (*limits.Call, error) {
	var d limits.Descriptor
	var err error
	if d.Entries, err = limits.ParseEntries(t.Descriptor); err == nil && t.OwnLimit != "" {
		d.Limit, err = desc.ParseRate(t.OwnLimit)
	}
	if err != nil {
		return nil, fail(http.StatusBadRequest, "%v", err)
	}
	if len(d.Entries) > maxEntries {
		return nil, fail(http.StatusBadRequest, "the descriptor has %d entries; want at most %d", len(d.Entries), maxEntries)
	}
	return &limits.Call{Domain: t.Domain, Descriptors: []limits.Descriptor{d}}, nil
}

// counted returns the target's call as it is matched and counted, which is without an entry that reserves or settles.
func (s *server) counted(t Target) (*limits.Call, error) {
	call, err := t.Call()
	if err != nil {
		return nil, err
	}
	domain, d := s.Engine.Rules().Domain(call.Domain), &call.Descriptors[0]
	d.Entries = domain.Phased(*d).Entries
	if domain.Phased(*d).Phase != 0 { // The engine would drop that one too, and answer for another descriptor.
		return nil, fail(http.StatusBadRequest, "the descriptor reserves or settles twice; only its last entry can")
	}
	d.Entries = domain.Unmasked(d.Entries, s.tablesNow())
	*d = domain.AsClient(*d, s.tablesNow())
	return call, s.locate(domain, d)
}

func digestOf(call *limits.Call) limits.DescriptorID {
	return call.Descriptors[0].ID(call.Domain)
}

func (s *server) explain(r *http.Request, t Target) (explain.Explanation, error) {
	call, err := t.Call()
	if err != nil {
		return explain.Explanation{}, err
	}
	rules, entries := s.Engine.Rules(), call.Descriptors[0].Entries
	if d := rules.Domain(call.Domain); d != nil && s.guard.grant(r) < reader && d.Consults(entries) {
		return explain.Explanation{}, fail(http.StatusForbidden, "the answer would show what a table holds, so it needs localhost or an admin token")
	}
	if s.guard.grant(r) < reader {
		return explain.Call(rules, s.tablesNow(), call.Domain, entries), nil
	}
	return explain.Pasted(rules, s.tablesNow(), call.Domain, entries), nil
}

func (s *server) tablesNow() table.View { return s.Engine.Tables().At(time.Now()) }

// hintsFor says why a call's descriptor meets no limit, as far as that can be guessed.
func hintsFor(rules *limits.RuleSet, tables table.View, call *limits.Call) []string {
	if list := policy.Of(rules.Domain(call.Domain)); list != nil && call.Descriptors[0].Form == limits.Client {
		return []string{desc.Printable(explain.Clients(list, tables, call.Descriptors[0].Entries).Text)}
	}
	e := explain.Call(rules, tables, call.Domain, withoutStandIns(call.Descriptors[0].Entries))
	var hints []string
	for _, hint := range append(e.Hints, e.Descriptors[0].Hints...) {
		hints = append(hints, desc.Printable(hint.Text))
	}
	return hints
}
