package check

import (
	"fmt"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
)

// NewReaches describes each way between one agent and the others that a change of its footprint has opened.
func NewReaches(before, after footprint.Footprint, others []footprint.Footprint) (sentences []string) {
	for _, other := range others {
		// In pairs, so that no list is cut however many faults the fleet has already.
		earlier := Compare([]footprint.Footprint{before, other})
		now := Compare([]footprint.Footprint{after, other})
		known := slices.Concat(earlier.Faults, earlier.Meant)
		for _, reach := range now.Faults {
			if !slices.Contains(known, reach) {
				sentences = append(sentences, fmt.Sprintf("%s (%s)", reach.sentence(), reach.ToRule))
			}
		}
		for _, reach := range now.Meant {
			if !slices.Contains(known, reach) {
				sentences = append(sentences, reach.sentence()+", as is marked shared")
			}
		}
	}
	return sentences
}
