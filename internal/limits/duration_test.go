package limits

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "1.5h": 90 * time.Minute, "30d": 720 * time.Hour, "1d12h": 36 * time.Hour} {
		got, err := ParseDuration(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "d", "30", "-1s", "-1d", "1d-1h", "1.5d", "1h1d", "30 days", "70000d", "65535d2000000h"} {
		_, err := ParseDuration(text)
		assert.ErrorContains(t, err, "such as 90s", text)
	}
}
