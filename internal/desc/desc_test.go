package desc

import (
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits"
)

func user(value string) *limits.Descriptor {
	return &limits.Descriptor{Entries: []limits.Entry{{Key: "user", Value: value}}}
}

func TestArgsComeBackWholeThroughAShell(t *testing.T) {
	for _, value := range []string{
		"u1", "", "a b", "it's", `"quoted"`, "a,b=c", "$(echo no)", "`echo no`", "*", "~", "!!", "a\nb", "\x1b[2J", "\xff", "\u202e", "é", `\`,
	} {
		text := Viewer{}.Of("my shop", user(value))
		assert.Equal(t, text.Args, Printable(text.Args), "it is safe in a terminal")

		out, err := exec.Command("sh", "-c", `printf '%s\n' `+text.Args).Output()
		require.NoError(t, err)
		args := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
		require.Len(t, args, 2, text.Args)
		assert.Equal(t, "my shop", args[0])
		entries, err := limits.ParseEntries(args[1])
		require.NoError(t, err)
		assert.Equal(t, user(value).Entries, entries)
	}
}

func TestArgs(t *testing.T) {
	assert.Equal(t, "shop user=u1", Viewer{}.Of("shop", user("u1")).Args)
	assert.Equal(t, "-- --json user=u1", Viewer{}.Of("--json", user("u1")).Args)

	own := user("u1")
	own.Limit = limits.Rate{Amount: 5, Unit: limits.Minute, Multiplier: 15}
	assert.Equal(t, "--own-limit '5 per 15 minutes' shop user=u1", Viewer{}.Of("shop", own).Args)

	assert.Equal(t, `'"a\x1bb"' user=u1`, Viewer{}.Of("a\x1bb", user("u1")).String())
}

func TestLongTextIsCutAndSaysSo(t *testing.T) {
	many := &limits.Descriptor{Entries: make([]limits.Entry, 100_000)}
	for name, text := range map[string]Text{
		"value":    Viewer{}.Of("shop", user(strings.Repeat("é", 1<<20))),
		"escapes":  Viewer{}.Of("shop", user(strings.Repeat("\xff", MaxLength/2))),
		"one over": Viewer{}.Of("shop", user(strings.Repeat("x", MaxLength-len("user=")+1))),
		"entries":  Viewer{}.Of("shop", many),
		"domain":   Viewer{}.Of(strings.Repeat("x", MaxLength+1), user("u1")),
	} {
		assert.True(t, text.Cut, name)
		assert.Empty(t, text.Args, name)
		assert.Contains(t, text.String(), "(cut short)", name)
		assert.True(t, utf8.ValidString(text.Descriptor), name)
		assert.LessOrEqual(t, max(len(text.Domain), len(text.Descriptor)), MaxLength+len("..."), name)
	}
	assert.False(t, Viewer{}.Of("shop", user(strings.Repeat("x", MaxLength-len("user=")))).Cut)
}

func TestHidden(t *testing.T) {
	assert.Equal(t, Text{Domain: "shop", Descriptor: "user=(hidden)", Hidden: true}, Viewer{Hide: true}.Of("shop", user("secret")))
}

func TestParseRateReadsWhatRatesPrint(t *testing.T) {
	for _, unit := range limits.Units {
		for _, multiplier := range []uint32{0, 15} {
			rate := limits.Rate{Amount: 7, Unit: unit, Multiplier: multiplier}
			got, err := ParseRate(rate.String())
			require.NoError(t, err)
			assert.Equal(t, rate, got)
		}
	}
	for _, text := range []string{"", "5", "5 per fortnight", "-1 per day", "5 per 99999999999 days"} {
		_, err := ParseRate(text)
		assert.ErrorContains(t, err, "100 per minute", text)
	}
}
