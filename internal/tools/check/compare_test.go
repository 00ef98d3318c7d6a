package check

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tree makes folders three deep with a file in each, and makes one of them the
// home folder, which is private. links maps each symlink to where it leads.
func tree(t *testing.T) (paths []string, links map[string]string) {
	var fill func(folder string, depth int)
	fill = func(folder string, depth int) {
		paths = append(paths, folder, folder+"/f")
		must(0, os.MkdirAll(folder, 0o700))
		must(0, os.WriteFile(folder+"/f", nil, 0o600))
		for _, name := range []string{"a", "a-b"}[:min(2, 2*depth)] {
			fill(folder+"/"+name, depth-1)
		}
	}
	root := must(filepath.EvalSymlinks(t.TempDir()))
	fill(root, 3)
	t.Setenv("HOME", root+"/a/a-b")
	links = map[string]string{root + "/a/l": root + "/a-b/a", root + "/a-b/a-b/l": root + "/a/a/f"}
	for link, target := range links {
		must(0, os.Symlink(target, link))
	}
	return paths, links
}

type subject struct {
	*policy.Policy
	// granted are the paths as they were written.
	granted []string
}

// randomSubject tries until it has a profile that a run would take.
func randomSubject(random *rand.Rand, name string, paths, links []string) subject {
	for {
		var s subject
		profile := &profiles.Profile{Name: profiles.Text{Value: name}, Workdir: profiles.Text{Value: "/tmp"}}
		f := &profile.Filesystem
		f.System.Set = true
		for line := range 1 + random.IntN(4) {
			path, kind := paths[random.IntN(len(paths))], random.IntN(7)
			if kind < 5 {
				if random.IntN(6) == 0 {
					path = links[random.IntN(len(links))]
				}
				s.granted = append(s.granted, path)
			}
			list := []*[]profiles.Path{
				&f.Read, &f.Read, &f.Write, &f.Write, &f.Overlay, &f.DenyRead, &f.DenyWrite,
			}[kind]
			*list = append(*list, profiles.Path{
				Path: path, Final: kind >= 5 && random.IntN(3) == 0,
				Origin: profiles.Origin{File: name, Line: line + 1},
			})
		}
		var err error
		s.Policy, err = policy.Resolve(profile, caller.Self(), mount.Linux)
		if err == nil {
			return s
		}
	}
}

// reaches asks the two policies themselves about every path.
func reaches(from, to subject, paths []string, links map[string]string) bool {
	for _, path := range paths {
		if from.Files.Read(path).Allowed && to.Files.Write(path).Allowed {
			return true
		}
	}
	return slices.ContainsFunc(to.granted, func(path string) bool {
		target, isLink := links[path]
		if isLink {
			return from.Files.Write(filepath.Dir(path)).Allowed || from.Files.Write(target).Allowed
		}
		return from.Files.Write(path).Allowed
	})
}

func TestCompareAgreesWithThePolicies(t *testing.T) {
	paths, links := tree(t)
	outcomes := map[bool]int{}
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		subjects, footprints := map[string]subject{}, []footprint.Footprint{}
		for _, name := range []string{"alice", "bob", "carol"} {
			subjects[name] = randomSubject(random, name, paths, slices.Sorted(maps.Keys(links)))
			var sent footprint.Footprint
			must(0, json.Unmarshal(must(json.Marshal(footprint.Of(subjects[name].Policy, footprint.Site{}))), &sent))
			footprints = append(footprints, sent)
		}
		found := map[[2]string]bool{}
		for _, fault := range Compare(footprints).Faults {
			found[[2]string{fault.From, fault.To}] = true
			files, path := subjects[fault.From].Files, fault.Target
			if fault.What == footprint.Link {
				path = filepath.Dir(path)
			}
			verdict := map[Act]mount.Verdict{Read: files.Read(path), Write: files.Write(path)}[fault.Act]
			if !verdict.Allowed || verdict.Rule.String() != fault.FromRule ||
				!strings.HasPrefix(fault.ToRule, fault.To+":") {
				t.Fatalf("seed %d: the report has %+v, and the policy says %+v", seed, fault, verdict)
			}
		}
		for from := range subjects {
			for to := range subjects {
				want := from != to && reaches(subjects[from], subjects[to], paths, links)
				outcomes[want]++
				if found[[2]string{from, to}] != want {
					t.Fatalf("seed %d: that %s reaches %s is %v, and the report says otherwise", seed, from, to, want)
				}
			}
		}
	}
	if outcomes[true] < 300 {
		t.Errorf("too few pairs overlap for the test to show much: %v", outcomes)
	}
}

func TestAThousandAgentsInOneFolderFitAScreenOrTwo(t *testing.T) {
	for _, sharers := range []int{2, 30, 1000} {
		agents := make([]footprint.Footprint, 1000)
		for i := range agents {
			rule := footprint.Rule{Text: fmt.Sprint("rule ", i)}
			agents[i] = footprint.Footprint{
				Agent: footprint.Agent{Name: fmt.Sprint("agent", i)},
				Zones: []footprint.Zone{{
					Path: fmt.Sprint("/work/", max(i, sharers-1)), Read: rule, Write: rule, What: footprint.Writable,
				}},
			}
		}
		report := Compare(agents)
		want := sharers * (sharers - 1)
		if report.FaultCount != want || len(report.Faults) != min(want, MaxListed) ||
			report.Agents[1].Reaches != sharers-1 {
			t.Errorf("%d in one folder: %d faults, %d listed, %+v", sharers, report.FaultCount, len(report.Faults),
				report.Agents[1])
		}
		if text := report.Text(0); strings.Count(text, "\n") > 90 ||
			!strings.Contains(text, fmt.Sprint(want, " faults among 1000 agents")) {
			t.Errorf("%d in one folder:\n%s", sharers, text)
		}
	}
}
