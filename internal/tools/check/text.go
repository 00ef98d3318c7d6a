package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// What people are shown fits a screen or two, however large the fleet is.
const (
	maxRows   = 12
	maxFaults = 20
	maxMeant  = 10
)

// Text is the report for people, without its warnings. unchecked counts the agents that it lacks.
func (r Report) Text(unchecked int) string {
	var text strings.Builder
	r.writeMatrix(&text)
	for _, reach := range r.Faults[:min(len(r.Faults), maxFaults)] {
		fmt.Fprintf(&text, "%s\n  %s: %s\n  %s: %s\n", reach.sentence(),
			reach.From, textutil.Escape(reach.FromRule), reach.To, textutil.Escape(reach.ToRule))
	}
	writeRest(&text, r.FaultCount-maxFaults, "faults")
	for _, reach := range r.Meant[:min(len(r.Meant), maxMeant)] {
		fmt.Fprintf(&text, "shared: %s\n", reach.sentence())
	}
	writeRest(&text, r.MeantCount-maxMeant, "that are marked as shared")
	if r.FaultCount+r.MeantCount > 0 {
		text.WriteString("\n")
	}
	return text.String() + r.verdict(unchecked) + "\n"
}

func writeRest(text *strings.Builder, count int, what string) {
	if count > 0 {
		fmt.Fprintf(text, "and %d more %s; see --json\n", count, what)
	}
}

func (r Report) verdict(unchecked int) string {
	agents := textutil.Count(len(r.Agents), "agent")
	switch {
	case r.FaultCount > 0:
		return fmt.Sprintf("not apart: %s among %s. Narrow the first rule of each, "+
			"or mark the second `shared: true` if you intend to share it.",
			textutil.Count(r.FaultCount, "fault"), agents)
	case unchecked > 0:
		return fmt.Sprintf("incomplete: %s checked, and %d could not be", agents, unchecked)
	case len(r.Agents) < 2:
		return "valid: " + agents + ", so there is nothing to compare"
	case r.MeantCount > 0:
		return "apart: " + agents + ", and none reaches another except as marked"
	}
	return "apart: " + agents + ", and none reaches another"
}

func (r Reach) sentence() string {
	thing := map[footprint.What]string{
		footprint.Writable:  "which %s writes",
		footprint.Home:      "the home of %s",
		footprint.Private:   "the private home and /tmp of %s",
		footprint.Grant:     "a grant of %s",
		footprint.Link:      "on the way to a path of %s",
		footprint.Profile:   "a profile of %s",
		footprint.Log:       "the log of %s",
		footprint.Secret:    "a secret of %s",
		footprint.Trusted:   "which %s trusts",
		footprint.Published: "which %s publishes",
		footprint.Accepted:  "as %s accepts",
	}[r.What]
	verb := strings.Replace(string(r.Act), "connect", "connect to", 1)
	return fmt.Sprintf("%s can %s %s, "+thing, r.From, verb, textutil.Quote(r.Target), r.To)
}

// writeMatrix has a row for each agent, or in a large fleet for those most at fault.
func (r Report) writeMatrix(text *strings.Builder) {
	cells := map[[2]string]string{}
	involved := map[string]bool{}
	mark := func(reaches []Reach, inCase func(string) string) {
		for _, reach := range reaches {
			pair := [2]string{reach.From, reach.To}
			letter := inCase(string(reach.Act[:1]))
			if !strings.Contains(strings.ToLower(cells[pair]), string(reach.Act[:1])) {
				cells[pair] += letter
			}
			involved[reach.From] = true
			involved[reach.To] = true
		}
	}
	mark(r.Faults, strings.ToUpper)
	mark(r.Meant, strings.ToLower)
	rows := slices.Clone(r.Agents)
	if len(rows) > maxRows {
		rows = slices.DeleteFunc(rows, func(e Entry) bool { return !involved[e.ID] })
		slices.SortStableFunc(rows, func(a, b Entry) int {
			return cmp.Compare(b.Reaches+b.Reached, a.Reaches+a.Reached)
		})
		rows = rows[:min(len(rows), maxRows)]
	}
	// From a list that was cut, a cell would look empty that is not.
	if len(rows) < 2 || r.FaultCount > MaxListed || r.MeantCount > MaxListed {
		return
	}
	width := len(slices.MaxFunc(rows, func(a, b Entry) int { return cmp.Compare(len(a.ID), len(b.ID)) }).ID)
	fmt.Fprintf(text, "%*s", width+3, "")
	for i := range rows {
		fmt.Fprintf(text, "%4d", i+1)
	}
	for i, from := range rows {
		fmt.Fprintf(text, "\n%2d %-*s", i+1, width, from.ID)
		for _, to := range rows {
			blank := "."
			if from.ID == to.ID {
				blank = "\\"
			}
			fmt.Fprintf(text, "%4s", cmp.Or(cells[[2]string{from.ID, to.ID}], blank))
		}
		if from.ID != from.Name {
			fmt.Fprintf(text, "  %s", textutil.Quote(cmp.Or(from.Run, from.Profile)))
		}
	}
	if len(rows) < len(r.Agents) {
		fmt.Fprintf(text, "\n   and %s", textutil.Count(len(r.Agents)-len(rows), "other agent"))
	}
	text.WriteString("\nA row reaches a column: R reads, W writes, C connects; lower case: marked as shared.\n\n")
}
