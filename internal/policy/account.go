package policy

import (
	"slices"
	"strings"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// Account is what a list makes of one request, item by item.
type Account struct {
	Attributes []limits.Entry // those that it has and that items use, in normal form
	RawPath    string
	Rulings    []Ruling // one for each item
}

// Ruling says whether an item applies and, if not, why. At most one of the reasons is set.
type Ruling struct {
	Item    *Item
	Applies bool
	Limit   *limits.Limit  // if it applies and is no exemption, with a row's amount
	Entries []limits.Entry // likewise, what picks its counter
	Unread  bool           // it applies only because a table is unread

	Unmet    Conditions // of its when
	Excluded bool       // by its unless
	Yields   *Item      // to an item of its name
	LiftedBy *Item      // an exemption
	OneForm  bool       // it is or follows an exemption that takes only one of the path's forms
	Awaits   bool       // it depends on a table that is unread
}

// Account matches a request as [List.Expand] does, and keeps the reasons.
func (l *List) Account(entries []limits.Entry, tables table.View) Account {
	r := l.read(entries, false, tables)
	defer r.release()
	account := Account{RawPath: r.rawPath}
	for _, a := range l.Attributes {
		if text := r.values[a.slot].text; a.used && text != "" {
			account.Attributes = append(account.Attributes, limits.Entry{Key: a.Name, Value: text})
		}
	}
	picks := r.pickAll()
	for _, item := range l.Items {
		account.Rulings = append(account.Rulings, r.ruleOn(item, picks))
	}
	return account
}

func (r *request) ruleOn(it *Item, picks []pick) Ruling {
	ruling := Ruling{Item: it}
	find := func(wanted func(*Item) bool) int {
		return slices.IndexFunc(picks, func(p pick) bool { return wanted(p.item) })
	}
	own := find(func(other *Item) bool { return other == it })
	rival := find(func(other *Item) bool { return other.contest == it.contest })
	exemption := find(func(other *Item) bool { return other.file == it.file && other.Exempt() })
	switch t := r.matches(it); {
	case own >= 0:
		p := &picks[own]
		ruling.Applies, ruling.Limit, ruling.Entries, ruling.Unread = true, p.limit, slices.Clone(r.entriesOf(p)), p.unread
	case t == truths{} && r.meetsAll(it.When) == truths{}:
		ruling.Unmet = slices.DeleteFunc(slices.Clone(it.When), func(c *Condition) bool { return r.meets(c) == truths{yes, yes} })
	case t == truths{}:
		ruling.Excluded = true
	case exemption >= 0:
		ruling.LiftedBy = picks[exemption].item
	case rival >= 0:
		ruling.Yields = picks[rival].item
	case r.list.hasExemption(it.contest) && !slices.Contains(t[:], maybe):
		ruling.OneForm = true
	default:
		ruling.Awaits = true
	}
	return ruling
}

func (l *List) hasExemption(contest int) bool {
	return slices.ContainsFunc(l.Items, func(it *Item) bool { return it.contest == contest && it.Exempt() })
}

// Example makes up a request that meets one of the first limits, or returns nil. The list may be nil.
func (l *List) Example() *limits.Descriptor {
	const tries = 100
	if l == nil {
		return nil
	}
	for _, item := range l.Items[:min(len(l.Items), tries)] {
		var d limits.Descriptor
		for _, c := range item.When {
			if len(c.Texts) > 0 && !c.attribute.Secret {
				d.Entries = append(d.Entries, limits.Entry{Key: c.Attribute, Value: strings.ReplaceAll(c.Texts[0], "*", "test")})
			}
		}
		d.Entries = append(d.Entries, limits.Entry{Key: addressName, Value: "192.0.2.1"})
		r := l.read(d.Entries, false, table.View{})
		limited := slices.ContainsFunc(r.pickAll(), func(p pick) bool { return p.counts() && !p.item.InFlight() })
		r.release()
		if limited {
			return &d
		}
	}
	return nil
}
