package textutil

import (
	"strings"

	"github.com/xrash/smetrics"
)

// Nearest returns the choice closest to word, if one is close enough to be a typo.
func Nearest(word string, choices []string) (string, bool) {
	const longestTypo = 64
	if len(word) > longestTypo {
		return "", false
	}
	word = strings.ToLower(word)
	best := ""
	bestDistance := max(2, len(word)/3) + 1
	for _, choice := range choices {
		distance := smetrics.WagnerFischer(word, choice, 1, 1, 1)
		// One word that starts the other is near too, as allowedDomains is to allow.
		if len(choice) >= 3 && strings.HasPrefix(word, choice) || len(word) >= 3 && strings.HasPrefix(choice, word) {
			distance = min(distance, 2)
		}
		if distance < bestDistance {
			best, bestDistance = choice, distance
		}
	}
	return best, best != ""
}
