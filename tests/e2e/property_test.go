package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// effortVariable multiplies the rounds of the tests that try many times.
const effortVariable = "CARREL_E2E_EFFORT"

func rounds(usual int) int {
	effort, _ := strconv.Atoi(os.Getenv(effortVariable))
	return usual * max(effort, 1)
}

// randomTree is folders, files and links, by their names from the workspace.
type randomTree struct{ folders, files, links []string }

func (w *world) randomTree(random *rand.Rand, top string) (tree randomTree) {
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	tree.folders = []string{top}
	for i := range 6 {
		tree.folders = append(tree.folders, fmt.Sprintf("%s/d%d", pick(tree.folders), i))
	}
	for _, folder := range tree.folders {
		tree.files = append(tree.files, folder+"/f")
		w.file(folder+"/f", "text")
	}
	for i := range 3 {
		link, target := fmt.Sprintf("%s/l%d", pick(tree.folders), i),
			pick(slices.Concat(tree.folders, tree.files, tree.links))
		w.link(link, w.path(target))
		tree.links = append(tree.links, link)
	}
	return tree
}

func (tree randomTree) randomRules(random *rand.Rand) string {
	keys := []string{"read", "write", "write", "deny_read", "deny_write"}
	if !denialsInGrants.present() {
		keys = keys[:2]
	}
	paths, rules := slices.Concat(tree.folders, tree.folders, tree.files, tree.links),
		map[string][]string{"write": {"."}}
	for range 2 + random.IntN(6) {
		key, name := keys[random.IntN(len(keys))], paths[random.IntN(len(paths))]
		if random.IntN(8) == 0 {
			name = path.Dir(name) + "/**/" + path.Base(name)
		}
		rules[key] = append(rules[key], strconv.Quote(name))
	}
	text := "filesystem:\n"
	for _, key := range slices.Compact(keys) {
		text += fmt.Sprintf("  %s: [%s]\n", key, strings.Join(rules[key], ", "))
	}
	return text
}

func TestTheKernelPermitsWhatExplainSays(t *testing.T) {
	w := newWorld(t)
	verdicts := map[bool]int{}
	for seed := range uint64(rounds(6)) {
		random := rand.New(rand.NewPCG(seed, 0))
		tree := w.randomTree(random, fmt.Sprint("../tree", seed))
		rules := tree.randomRules(random)
		flags := w.profile("%s", rules)
		var questions [][]string
		var verbs []string
		ask := func(kind, name, verb string) {
			questions, verbs = append(questions, []string{kind, w.path(name)}),
				append(verbs, fmt.Sprintf(verb, w.path(name)))
		}
		for _, name := range slices.Concat(tree.files, tree.links) {
			if info, err := os.Stat(w.path(name)); err == nil && info.IsDir() {
				name += "/f"
			}
			ask("read", name, "open %s r")
			ask("write", name, "open %s w")
		}
		for _, folder := range tree.folders {
			ask("write", folder+"/new", "write %s")
		}
		explain := func(question []string) result {
			return w.carrel(slices.Concat([]string{"explain"}, flags, question)...)
		}
		run := w.run(flags, append([]string{probe()}, verbs...)...)
		if run.state.ExitCode() == 125 {
			explain(questions[0]).want(125, "").says(run.stderr)
			continue
		}
		for i, outcome := range strings.Fields(run.succeeds().stdout) {
			answer := explain(questions[i])
			// Landlock judges only where a link leads, so it may follow one that explain takes for absent.
			unlistedLink := !mounts.present() && strings.Contains(answer.stdout, "/l") && outcome == "ok"
			verdicts[outcome == "ok"]++
			if answer.state.Success() != (outcome == "ok") && !unlistedLink {
				t.Errorf("seed %d: %q gave %s, but explain says %s%s\n%s", seed, verbs[i], outcome, answer.stdout,
					answer.stderr, rules)
			}
		}
	}
	if verdicts[true] < 10 || verdicts[false] < 10 {
		t.Errorf("too few cases were compared: %v", verdicts)
	}
}
