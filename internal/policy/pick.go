package policy

import (
	"math"
	"slices"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// pick is an item that applies to a request.
type pick struct {
	item      *Item
	limit     *limits.Limit // with a row's amount; nil for an exemption
	rowOf     *Attribute    // whose row gave the amount, if one did
	unread    bool
	spellings [2]bool // of the path, under which it is the first of its name to match

	unknownCounter bool // see [limits.Match]

	// It may also stand for another pick on its counter.
	leastCost uint64 // that one's
	always    bool   // their charge_on differs, so it is charged whatever the status
}

// pickAll returns the items that apply, in the order of the list.
func (r *request) pickAll() []pick {
	items, rest := r.list.Items, r.list.index.find(r)
	r.picks = r.picks[:0]
	for len(rest) > 0 {
		file, first := items[rest[0]].file, len(r.picks)
		for len(rest) > 0 && items[rest[0]].file == file {
			rest = r.pickFirst(rest)
		}
		r.picks = r.picks[:first+len(afterExemptions(r.picks[first:]))]
	}
	return r.picks
}

// pickFirst decides among the candidates of the first name, and returns those of the others.
func (r *request) pickFirst(candidates []int32) (rest []int32) {
	var choices [2]choice
	contest := r.list.Items[candidates[0]].contest
	for ; len(candidates) > 0 && r.list.Items[candidates[0]].contest == contest; candidates = candidates[1:] {
		if !choices[normal].made || !choices[raw].made {
			item := r.list.Items[candidates[0]]
			t := r.matches(item)
			choices[normal].consider(item, t[normal])
			choices[raw].consider(item, t[raw])
		}
	}
	first := len(r.picks)
	for s, c := range choices {
		switch {
		case c.item == nil:
		case len(r.picks) > first && r.picks[first].item == c.item:
			r.picks[first].spellings[s] = true
		default:
			r.picks = append(r.picks, r.pickOf(c.item, spelling(s), c.unread))
		}
	}
	if both := r.picks[first:]; len(both) == 2 && both[0].mergesWith(&both[1]) {
		r.picks = append(r.picks[:first], stricter(both[0], both[1]))
	}
	return candidates
}

// choice looks for the first item of one name that matches.
type choice struct {
	item   *Item
	made   bool
	unread bool // some item may match, for all that is known of the tables
}

// consider takes the next item. Once a table that is unread has a say, it keeps the greatest finite limit that could apply:
// nobody is let through or shut out on a guess.
func (c *choice) consider(it *Item, t truth) {
	if c.made || t == no {
		return
	}
	c.made, c.unread = t == yes, c.unread || t == maybe
	switch {
	case !c.unread:
		c.item = it
	case it.Exempt() || it.Limit.Unlimited || it.Limit.Amount == 0 || it.Limit.Cost == 0:
	case c.item == nil || generosity(it, it.Limit) > generosity(c.item, c.item.Limit):
		c.item = it
	}
}

// generosity is how many requests a limit admits in a second, or at once.
func generosity(it *Item, l *limits.Limit) float64 {
	return float64(l.Amount) / float64(max(it.Charging.Cost.Fixed, 1)) / math.Max(l.Period().Seconds(), 1)
}

// pickOf gives an item the amount of a row. Of two rows with one, the later condition's wins.
func (r *request) pickOf(it *Item, s spelling, unread bool) pick {
	p := pick{item: it, limit: it.Limit, unread: unread}
	p.spellings[s] = true
	for _, a := range it.per {
		p.unknownCounter = p.unknownCounter || r.values[a.slot].unknown && !r.operator
	}
	p.unread = p.unread || p.unknownCounter
	if it.Rule.Table == "" || it.Exempt() || it.Limit.Unlimited || unread {
		return p
	}
	for _, c := range it.When {
		if c.Table == "" {
			continue
		}
		value := r.values[c.attribute.slot].text
		if c.attribute.Kind == Path && s == raw {
			value = r.rawPath
		}
		row, _ := r.row(value, c.Table)
		if amount, ok := row.Amount(it.Name); ok {
			p.limit, p.rowOf = it.Limit.WithRowAmount(amount), c.attribute
		}
	}
	return p
}

// mergesWith reports whether one charge can do for two picks. That takes one counter, and costs of which the greater is known.
func (p *pick) mergesWith(other *pick) bool {
	a, b := &p.item.Charging, &other.item.Charging
	ordered := a.Cost.Kind == FixedCost && b.Cost.Kind == FixedCost || a.Cost == b.Cost && slices.Equal(a.Statuses, b.Statuses)
	return ordered && p.counts() && other.counts() && p.limit.CountsLike(other.limit) && p.apartBy() == other.apartBy()
}

func (p *pick) counts() bool { return p.limit != nil && !p.limit.Unlimited && p.limit.Cost > 0 }

// apartBy returns the attribute whose row gave the amount, if `per` pools it with other rows. A counter can have only one
// size, so it then has a counter of its own.
func (p *pick) apartBy() *Attribute {
	if p.rowOf == nil || slices.ContainsFunc(p.item.per, p.rowOf.descendsFrom) {
		return nil
	}
	return p.rowOf
}

// stricter returns the one of two picks on a counter that admits less, at the greater of their costs.
func stricter(a, b pick) pick {
	if generosity(b.item, b.limit) < generosity(a.item, a.limit) {
		a, b = b, a
	}
	a.leastCost, a.unread, a.spellings = b.item.Charging.Cost.Fixed, a.unread || b.unread, [2]bool{true, true}
	a.always = !slices.Equal(a.item.Charging.Statuses, b.item.Charging.Statuses)
	return a
}

// afterExemptions takes one file's picks, and keeps either its limits or, if each spelling is exempt, one exemption.
func afterExemptions(picks []pick) []pick {
	exempts := func(s spelling) int {
		return slices.IndexFunc(picks, func(p pick) bool { return p.limit == nil && p.spellings[s] })
	}
	at := exempts(normal)
	if at >= 0 && exempts(raw) >= 0 {
		return append(picks[:0], picks[at])
	}
	return slices.DeleteFunc(picks, func(p pick) bool { return p.limit == nil })
}

// entriesOf returns what picks the counter, which is good until the next call.
func (r *request) entriesOf(p *pick) []limits.Entry {
	r.entries = r.entries[:0]
	for _, a := range p.item.per {
		r.entries = append(r.entries, r.entry(a))
	}
	if len(r.entries) > 0 && !slices.ContainsFunc(r.entries, func(e limits.Entry) bool { return e.Value != "" }) {
		r.entries = append(r.entries[:0], r.entry(r.list.Attributes[Address]))
	}
	if a := p.apartBy(); a != nil {
		r.entries = append(r.entries, r.entry(a))
		slices.SortFunc(r.entries, byKey)
		r.entries = slices.Compact(r.entries)
	}
	if len(r.entries) == 0 {
		r.entries = append(r.entries, limits.Entry{Key: LimitKey, Value: p.item.Name})
	}
	return r.entries
}

func (p *pick) match() *limits.Match {
	if p.limit == p.item.Limit && !p.unread {
		return &p.item.match
	}
	return &limits.Match{Rule: p.item.Rule, Limits: []*limits.Limit{p.limit}, Unread: p.unread, UnknownCounter: p.unknownCounter}
}

var noMatch limits.Match

// Expand implements [limits.List].
func (l *List) Expand(into *limits.Expansion, d *limits.Descriptor, hits uint64, tables table.View) {
	before := len(into.Descriptors)
	r := l.read(d.Entries, false, tables)
	defer r.release()
	r.expand(into, d, hits)
	if len(into.Descriptors) == before {
		into.Add(limits.Descriptor{Match: &noMatch, Phase: d.Phase, Refund: d.Refund})
	}
}

func (r *request) expand(into *limits.Expansion, request *limits.Descriptor, hits uint64) {
	picks := r.pickAll()
	for i := range picks {
		p := &picks[i]
		reserves := p.item.Reserves() && !p.always && request.Form == limits.Request
		if request.Phase == limits.Settle && !reserves || p.item.InFlight() && !reserves {
			continue
		}
		d := limits.Descriptor{Entries: r.entriesOf(p), Match: p.match(), Refund: request.Refund, OwnCost: true}
		if p.counts() {
			d.Cost = r.costOf(p, request, hits)
			d.Guessed = p.item.Charging.Cost.Kind != FixedCost && !request.OwnCost && hits == 1
		}
		if reserves && !request.Refund {
			d.Phase, d.Request = max(request.Phase, limits.Reserve), request.Request
		}
		if d.Phase == limits.Settle && !request.OwnCost {
			d.OwnCost, d.Cost = false, 0
		}
		into.Add(d)
	}
}

// costOf returns what is charged or reserved. A request's own cost counts as so many requests, or else is the measured cost.
func (r *request) costOf(p *pick, request *limits.Descriptor, hits uint64) uint64 {
	cost := &p.item.Charging.Cost
	switch {
	case cost.Kind == FixedCost:
		return product(max(cost.Fixed, min(p.leastCost, p.limit.Capacity())), hits)
	case request.OwnCost || hits > 1:
		return hits
	default:
		return cost.Reserve(p.limit, r.body)
	}
}
