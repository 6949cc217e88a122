// Package spelling finds the word that a user probably meant. It knows nothing of what the words stand for.
package spelling

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// Closest returns the choice nearest to word, if one is near enough to have been meant. Letter case and the separators
// between words make no difference.
func Closest(word string, choices []string) (closest string, ok bool) {
	word = fold(word)
	least := min(2+len(word)/4, 4, len(word)) // The first distance that is too far.
	for _, choice := range choices {
		folded := fold(choice)
		if max(len(folded)-len(word), len(word)-len(folded)) >= least {
			continue
		}
		if distance := levenshtein.ComputeDistance(word, folded); distance < least {
			closest, least, ok = choice, distance, true
		}
	}
	return closest, ok
}

// Hint ends a message about a wrong word: with the likely choice, or else with all of them.
func Hint(word string, choices []string) string {
	if closest, ok := Closest(word, choices); ok {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return "expected one of " + strings.Join(choices, ", ")
}

func fold(word string) string { return separators.Replace(strings.ToLower(word)) }
