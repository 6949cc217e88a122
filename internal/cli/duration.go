package cli

import (
	"time"

	"envoy-rls/internal/limits"
)

// durationFlag is a flag's value that takes days, as rule files do.
type durationFlag time.Duration

func (d *durationFlag) Set(text string) error {
	parsed, err := limits.ParseDuration(text)
	*d = durationFlag(parsed)
	return err
}

func (d *durationFlag) String() string {
	if *d == 0 {
		return "" // so that --help gives no default
	}
	return time.Duration(*d).String()
}

func (*durationFlag) Type() string { return "duration" }
