package limits

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads a length of time as users write it anywhere: Go's form, after any whole days, as in 90s, 30d or 1d12h.
// It is never negative.
func ParseDuration(text string) (time.Duration, error) {
	number, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		number, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	days, errDays := strconv.ParseUint(number, 10, 16)
	less, errLess := time.ParseDuration(rest)
	total := time.Duration(days)*day + less
	if errDays != nil || errLess != nil || less < 0 || total < 0 {
		return 0, fmt.Errorf("%.40q is no duration; want one such as 90s, 15m, 24h or 30d", text)
	}
	return total, nil
}
