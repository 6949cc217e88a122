package admin

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/gaps"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/limits/secret"
	"envoy-rls/internal/limits/table"
)

// lineOf returns what all of a descriptor's lines have in common. Without a table, the row is zero.
func (s *server) lineOf(domain string, d *limits.Descriptor, row table.Row) UsageLine {
	line := UsageLine{Descriptor: limits.FormatEntries(s.usageEntries(domain, d, row)), Value: row.Value, Group: row.Group}
	if row.Expired(time.Now()) {
		line = line.noting("row_expired")
	}
	if strings.Contains(row.Value, "/") {
		if _, isRange := table.ParseRange(row.Value); isRange {
			line = line.noting("range")
		}
	}
	return line
}

// usageEntries masks the secrets of a lone descriptor. An export has each row's value as it is written, to be joined with its source.
func (s *server) usageEntries(domain string, d *limits.Descriptor, row table.Row) []limits.Entry {
	if row.Value == "" {
		return s.Engine.Rules().Domain(domain).Masked(d, s.tablesNow())
	}
	m, masked := secret.Parse(row.Value)
	if !masked {
		return d.Entries
	}
	entries := slices.Clone(d.Entries)
	for i, e := range entries {
		if secret.Sum(e.Value) == m.Digest {
			entries[i].Value = row.Value
		}
	}
	return entries
}

// usageView turns readings into lines.
type usageView struct {
	previous, allShadow bool
	missing             gaps.Spans
}

// appendUsage appends at least one line.
func (v usageView) appendUsage(lines []UsageLine, common UsageLine, reading engine.UsageReading) []UsageLine {
	before, inForce := len(lines), false
	for _, u := range reading.Limits {
		line := common
		line.Limit = u.Limit.Label()
		inForce = inForce || !u.Former
		switch {
		case u.Former && (!v.previous || u.Previous == nil || u.Previous.Used == 0):
		case !v.previous:
			lines = append(lines, v.counting(line, u, u.Current))
		case u.Previous != nil:
			lines = append(lines, v.counting(line, u, *u.Previous))
		case u.Limit.Retain > 0:
			lines = append(lines, line.noting("retention_over"))
		}
	}
	switch {
	case len(lines) > before:
		return lines
	case inForce:
		return append(lines, common.noting("not_retained"))
	default:
		return append(lines, common.noting(reading.Match.String()))
	}
}

// holdTo gives a line the amount and the group that go with its count.
func (v usageView) holdTo(l UsageLine, u engine.Usage, c engine.Count) UsageLine {
	amount := int64(u.Amount)
	l.Unlimited = u.Unlimited
	l.Group = cmp.Or(l.Group, u.Limit.Group())
	switch {
	case c.Contract != nil && (v.previous || u.Varies):
		amount, l.Unlimited, l.Group = int64(c.Contract.Amount), c.Contract.Amount == algo.NoLimit, c.Contract.Group
	case u.Varies, u.Former:
		l.Unlimited = false
		return l.noting("amount_unknown")
	case v.previous:
		amount -= int64(u.Limit.Added())
		l = l.noting("amount_of_now")
	}
	if !l.Unlimited {
		l.Amount, l.Remaining = &amount, new(max(amount-*l.Used, 0))
	}
	return l
}

func (v usageView) counting(l UsageLine, u engine.Usage, c engine.Count) UsageLine {
	l.Used, l.WindowStart, l.WindowEnd = new(int64(c.Used)), c.Start, c.End
	l = v.holdTo(l, u, c)
	if u.Limit.Shared() {
		l = l.noting("shared")
	}
	if u.Limit.Shadow || v.allShadow {
		l = l.noting("shadow_mode")
	}
	if v.missing.Overlap(spanOf(u.Limit, c)) {
		l = l.noting("partial")
	}
	return l
}

// spanOf returns the time from which usage is part of a count.
func spanOf(l *limits.Limit, c engine.Count) (start, end time.Time) {
	now := time.Now()
	switch traits := l.Algorithm.Traits(); {
	case traits.Calendar && !c.End.IsZero():
		return c.Start, c.End
	case traits.Places:
		return now.Add(-l.Lease), now.Add(time.Second)
	default: // As long as it takes for all of the capacity to come back.
		periods := float64(l.Capacity()) / float64(max(l.Amount, 1))
		return now.Add(-time.Duration(min(periods*float64(l.Period()), float64(limits.MaxPeriod)))), now.Add(time.Second)
	}
}

func (l UsageLine) noting(note string) UsageLine {
	l.Notes = append(slices.Clip(l.Notes), note)
	return l
}
