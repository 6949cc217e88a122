package adopt

import (
	"strconv"
	"strings"
	"time"

	"envoy-rls/internal/limits"
)

// window is a span over which the reference keeps one count.
type window struct{ start, end time.Time }

// windowsOf returns the windows in which the reference may now be counting for a unit. They are aligned to the epoch,
// but its newer versions can also count by the months of the UTC calendar. It ignores a unit's multiplier.
func windowsOf(unit limits.Unit, now time.Time) []window {
	start := time.Unix(now.Unix()-now.Unix()%int64(unit.Length().Seconds()), 0)
	windows := []window{{start, start.Add(unit.Length())}}
	if unit == limits.Month {
		year, month, _ := now.UTC().Date()
		first := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
		if calendar := (window{first, first.AddDate(0, 1, 0)}); !first.Equal(start) {
			windows = append(windows, calendar)
		} else if calendar.end.After(windows[0].end) {
			windows[0] = calendar // One key serves both, for as long as the longer lasts.
		}
	}
	return windows
}

// keyOf returns the reference's key, without its prefix: "domain_key_value_..._start". rule is nil for a descriptor
// that brought its own limit.
func keyOf(domain string, entries []limits.Entry, rule *limits.Rule, w window) string {
	chain := rule.Chain()
	parts := []string{domain}
	for i, entry := range entries {
		if chain != nil && isSharedWildcard(chain[i]) {
			entry.Value = chain[i].Values[0]
		}
		parts = append(parts, entry.Key, entry.Value)
	}
	return strings.Join(append(parts, strconv.FormatInt(w.start.Unix(), 10)), "_")
}

// isSharedWildcard reports whether the reference would count all of a rule's values under its pattern. It has no other
// way to share, so for a list, a range or a regex each value's count is adopted when that value is seen.
func isSharedWildcard(r *limits.Rule) bool { return r.Shared && len(r.Values) == 1 }
