package desc

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"envoy-rls/internal/limits"
)

var ratePattern = regexp.MustCompile(`^(\d+) per (?:(\d+) )?([a-z]+?)s?$`)

// ParseRate reads the OwnLimit of a [Text].
func ParseRate(text string) (limits.Rate, error) {
	if parts := ratePattern.FindStringSubmatch(text); parts != nil {
		amount, badAmount := strconv.ParseUint(parts[1], 10, 64)
		multiplier, badMultiplier := strconv.ParseUint(cmp.Or(parts[2], "0"), 10, 32)
		if unit, ok := limits.Choose(parts[3], limits.Units); ok && errors.Join(badAmount, badMultiplier) == nil {
			return limits.Rate{Amount: amount, Unit: unit, Multiplier: uint32(multiplier)}, nil
		}
	}
	return limits.Rate{}, fmt.Errorf(`limit %q: want the form "100 per minute" or "5 per 15 minutes"`, text)
}
