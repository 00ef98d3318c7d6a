package mount

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// tree makes folders three deep, each with a file f, and returns every path.
func tree(t *testing.T) (root string, paths []string) {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	var fill func(folder string, depth int)
	fill = func(folder string, depth int) {
		paths = append(paths, folder, folder+"/f")
		if os.MkdirAll(folder, 0o700) != nil || os.WriteFile(folder+"/f", nil, 0o600) != nil {
			t.Fatal("cannot fill", folder)
		}
		for _, name := range []string{"a", "a-b", ".c"}[:min(3, 3*depth)] {
			fill(folder+"/"+name, depth-1)
		}
	}
	fill(root, 3)
	return root, paths
}

// deepest is the design's sentence, written as plainly as it can be.
func deepest(rules []Rule, path string, grants, denials []Effect) bool {
	allowed, depth := false, -1
	for _, rule := range rules {
		switch {
		case !fsutil.Within(path, rule.Path):
		case slices.Contains(denials, rule.Effect) && len(rule.Path) >= depth:
			allowed, depth = false, len(rule.Path)
		case slices.Contains(grants, rule.Effect) && len(rule.Path) > depth:
			allowed, depth = true, len(rule.Path)
		}
	}
	return allowed
}

// shown plays the plan's mounts in order.
func shown(plan *Plan, path string) (read, write, overlaid bool) {
	for _, step := range plan.Steps {
		if step.Op != Folder && fsutil.Within(path, step.Path) {
			read, write = step.Op == BindRead || step.Op == BindWrite || step.Op == ReadOnly || step.Op == BindOverlay, step.Op == BindWrite
			overlaid = step.Op == BindOverlay
		}
	}
	return read, write, overlaid
}

func canRename(plan *Plan, folder string) bool {
	_, writable, _ := shown(plan, parent(folder))
	return writable && !slices.ContainsFunc(plan.Steps, func(step Step) bool {
		return step.Op != Folder && step.Path == folder || slices.Contains(step.Pinned, folder)
	})
}

func TestPolicyAndPlanFollowTheDeepestRule(t *testing.T) {
	_, paths := tree(t)
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		rules := make([]Rule, 1+random.IntN(12))
		for i := range rules {
			rules[i] = Rule{Effect: []Effect{Read, Write, DenyRead, DenyWrite}[random.IntN(4)], Path: paths[random.IntN(1+random.IntN(len(paths)))]}
			if random.IntN(5) == 0 {
				rules[i] = Rule{Effect: Overlay, Path: strings.TrimSuffix(rules[i].Path, "/f")}
			}
		}
		policy, err := Resolve(Request{Rules: rules, Home: "/nonexistent"})
		if err != nil {
			t.Fatal(err)
		}
		plan := policy.Plan()
		for _, path := range paths {
			want := [3]bool{
				deepest(rules, path, []Effect{Read, Write, Overlay}, []Effect{DenyRead}),
				deepest(rules, path, []Effect{Write}, []Effect{DenyRead, DenyWrite, Overlay}),
			}
			want[2] = !want[1] && deepest(rules, path, []Effect{Write, Overlay}, []Effect{DenyRead, DenyWrite})
			read, write, overlaid := shown(plan, path)
			answered := [3]bool{policy.Read(path).Allowed, policy.Write(path).Allowed, policy.Write(path).Overlaid}
			if planned := [3]bool{read, write, overlaid}; answered != want || planned != want {
				t.Fatalf("seed %d, %s: want %v, the policy says %v, the plan gives %v", seed, path, want, answered, planned)
			}
		}
		for _, guard := range plan.Guards {
			for folder := range descent(guard.Path) {
				if canRename(plan, folder) {
					t.Fatalf("seed %d: renaming %s frees %s", seed, folder, guard.Path)
				}
			}
		}
	}
}

func TestAGrantInsideALikeGrantMakesNoMount(t *testing.T) {
	root, paths := tree(t)
	var rules []Rule
	for i, path := range paths {
		rules = append(rules, Rule{Effect: []Effect{Write, Read}[i%2], Path: path})
	}
	policy, err := Resolve(Request{Rules: rules, Home: "/nonexistent"})
	if err != nil {
		t.Fatal(err)
	}
	if steps := slices.DeleteFunc(policy.Plan().Steps, func(s Step) bool { return !fsutil.Within(s.Path, root) }); len(steps) != 1 {
		t.Errorf("got %v", steps)
	}
}

func TestOneWalkMatchesAsDoublestarDoes(t *testing.T) {
	root, paths := tree(t)
	pieces := []string{"**", "*", "a", "a*", "{a,.c}", "f", "?", "[.f]*"}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var patterns []*pattern
		for range 4 {
			glob := fsutil.EscapeGlob(root)
			for range random.IntN(4) {
				glob += "/" + pieces[random.IntN(len(pieces))]
			}
			p, err := parsePattern(&Rule{Glob: glob + "/" + []string{"*", "f*", "a?b"}[random.IntN(3)]})
			if err != nil {
				t.Fatal(err)
			}
			p.start, patterns = p.spelled, append(patterns, p)
		}
		if err := matchAll(patterns, "/"); err != nil {
			t.Fatal(err)
		}
		for _, p := range patterns {
			var want []string
			for _, path := range paths {
				if doublestar.MatchUnvalidated(p.rule.Glob, path) {
					want = append(want, strings.TrimPrefix(path, p.start+"/"))
				}
			}
			slices.Sort(want)
			if got := slices.Sorted(slices.Values(p.matches)); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("%s: got %v, want %v", p.rule.Glob, got, want)
			}
		}
	}
}
