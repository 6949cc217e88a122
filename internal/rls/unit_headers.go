package rls

import (
	"slices"
	"strconv"
	"strings"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
)

// appendUnitHeaders describes, for each period, the limit that has least left.
func appendUnitHeaders(b []byte, v *engine.Verdict) []byte {
	var least []*engine.Outcome
	for i := range v.Outcomes {
		c := &v.Outcomes[i]
		if !c.Counted() || c.Limit.Unit == 0 || c.Limit.Uncapped {
			continue
		}
		at := slices.IndexFunc(least, func(other *engine.Outcome) bool { return periodName(other.Limit) == periodName(c.Limit) })
		switch {
		case at < 0 && len(least) < maxPolicies:
			least = append(least, c)
		case at >= 0 && c.Remaining() < least[at].Remaining():
			least[at] = c
		}
	}
	for _, c := range least {
		b = appendNumberHeader(b, responseHeader, Draft06Headers.Limit+"-"+periodName(c.Limit), c.Limit.Amount)
		b = appendNumberHeader(b, responseHeader, Draft06Headers.Remaining+"-"+periodName(c.Limit), c.Remaining())
	}
	return b
}

// periodName gives "Minutes" for one minute, as envoyproxy/ratelimit does, and "15Minutes" for several.
func periodName(l *limits.Limit) string {
	unit := l.Unit.String()
	name := strings.ToUpper(unit[:1]) + unit[1:] + "s"
	if l.Multiplier > 1 {
		return strconv.FormatUint(uint64(l.Multiplier), 10) + name
	}
	return name
}
