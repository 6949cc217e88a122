package limits_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits"
)

func TestAnyEntriesReadBackFromPrintableText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"a", "é", " ", ",", "=", `"`, `\`, "\x00", "\xff", "\n", "\x1b[2J", "\u202e"}
	field := func(least int) (text string) {
		for range least + random.IntN(4) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	for range 2000 {
		entries := []limits.Entry{{Key: field(1), Value: field(0)}, {Key: field(1), Value: field(0)}}
		text := limits.FormatEntries(entries)
		require.False(t, strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }), "%q", text)
		require.Equal(t, entries, entriesOf(t, text))
	}
}

func TestAValueMayHoldAnEqualsSign(t *testing.T) {
	assert.Equal(t, []limits.Entry{{Key: "path", Value: "/?q=1"}, {Key: "user", Value: ""}}, entriesOf(t, "path=/?q=1,user="))
}

func TestBadEntriesNameTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"":       "entry 1: want key=value",
		"=a":     "entry 1: want key=value",
		"a=1,2":  "entry 2: want key=value",
		`a="1`:   "entry 1: a quote is not closed",
		`a="1"x`: "entry 1: text follows a closing quote",
	} {
		_, err := limits.ParseEntries(text)
		assert.ErrorContains(t, err, cause)
	}
}
