package check

import (
	"envoy-rls/internal/policy"
)

// list finds what will not work as meant in a `limits:` list, which may be nil.
func (r *report) list(list *policy.List) {
	if list == nil {
		return
	}
	for _, a := range list.Attributes {
		if a.Source.File != "" && !a.Used() {
			r.Warnf(a.Source, "no limit uses the attribute %s; name it in a per or a when, or remove it", a.Name)
		}
	}
	for _, item := range list.Items {
		if !item.Exempt() && item.Limit.Cooldown > 0 && len(item.Per) == 0 {
			r.Warnf(item.Source, "%s has a cooldown on a counter that clients share, so one of them can lock out all the others; "+
				"add per: address, or drop the cooldown", item.Name)
		}
	}
	for _, d := range list.Dead() {
		switch at, name := d.Item.Source, d.Item.Name; {
		case d.PrecededBy != nil:
			r.Warnf(at, "this item never applies: the %s at line %d comes first, and takes every request that this one would. "+
				"For both to apply, give them different names; for this one to win, move it up", name, d.PrecededBy.Source.Line)
		case d.LiftedBy != nil:
			r.Warnf(at, "%s never applies: %s, at line %d, exempts every request that it would take. Add an unless to the exemption, "+
				"or move this limit to another file", name, d.LiftedBy.Name, d.LiftedBy.Source.Line)
		case d.Excluded:
			r.Warnf(at, "%s never applies: its unless (%s) takes every request that its when does", name, d.Item.Unless)
		default:
			r.Warnf(at, "%s never applies: no request has both %s, as the file's when says, and %s", name, d.Clash[0], d.Clash[1])
		}
	}
}
