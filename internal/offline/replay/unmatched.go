package replay

import (
	"fmt"
	"slices"
	"time"

	"envoy-rls/internal/config"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/offline/explain"
)

// unmatched counts the descriptors that meet no limit, by their keys. Without it a misspelt key would read as good news.
type unmatched struct {
	rules  config.Result
	kinds  []unmatchedKind
	others int64
}

type unmatchedKind struct {
	domain  string
	example []limits.Entry
	at      time.Time // of the example
	count   int64
}

const maxKinds = 10

func (u *unmatched) count(q *request, v *engine.Verdict) {
	for i := range v.Statuses {
		if v.Statuses[i].Match != engine.Unmatched {
			continue
		}
		entries := v.Call().Descriptors[i].Entries
		kind := slices.IndexFunc(u.kinds, func(k unmatchedKind) bool {
			return k.domain == q.call.Domain && slices.EqualFunc(k.example, entries, func(a, b limits.Entry) bool { return a.Key == b.Key })
		})
		switch {
		case kind >= 0:
			u.kinds[kind].count++
		case len(u.kinds) < maxKinds:
			u.kinds = append(u.kinds, unmatchedKind{q.call.Domain, slices.Clone(entries), q.at, 1})
		default:
			u.others++
		}
	}
}

func (u *unmatched) notes() (notes []string) {
	for _, k := range u.kinds {
		e := explain.Call(u.rules.Rules, u.rules.Tables.At(k.at), k.domain, k.example)
		note := fmt.Sprintf("%s like %.*s met no limit", counted(k.count, "descriptor"), maxName, limits.FormatEntries(k.example))
		if hints := slices.Concat(e.Hints, e.Descriptors[0].Hints); len(hints) > 0 {
			note += "; " + hints[0].Text
		}
		notes = append(notes, note)
	}
	if u.others > 0 {
		notes = append(notes, counted(u.others, "descriptor")+" of other kinds met no limit")
	}
	return notes
}
