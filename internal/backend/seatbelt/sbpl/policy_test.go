package sbpl

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/mount"
)

var (
	readOperations  = []string{"file-read-data", "file-read-xattr", "file-map-executable", "process-exec"}
	writeOperations = []string{"file-write-data", "file-write-mode", "file-write-xattr", "file-link"}
)

// world is a real tree of files and a policy for it.
type world struct {
	// paths are canonical, and some do not exist.
	paths, links []string
	request      mount.Request
	policy       *mount.Policy
}

// newWorld returns nil if the policy is one that mount refuses.
func newWorld(t *testing.T, root string, seed uint64) *world {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	// Some names begin with others, and sort between a folder and its contents.
	names := []string{"a", "a-b", "ab", "b", `q") (`, "new\nline"}
	must(os.Mkdir(root, 0o700))
	w, folders := &world{paths: []string{root}}, []string{root}
	for range 24 {
		p := filepath.Join(pick(folders[len(folders)/2:]), pick(names))
		if slices.Contains(w.paths, p) || slices.Contains(w.links, p) {
			continue
		}
		switch random.IntN(10) {
		case 0:
			must(os.Symlink(pick(w.paths), p))
			w.links = append(w.links, p)
			continue
		case 1, 2:
			must(os.WriteFile(p, nil, 0o600))
		case 3:
			w.paths = append(w.paths, p+"/deeper")
		default:
			must(os.Mkdir(p, 0o700))
			folders = append(folders, p)
		}
		w.paths = append(w.paths, p)
	}

	w.request.Home = pick(folders)
	add := func(effect mount.Effect, p string) {
		w.request.Rules = append(w.request.Rules, mount.Rule{Effect: effect, Path: p, Presence: mount.Optional})
	}
	add(mount.Write, pick(folders[:1+len(folders)/4]))
	if random.IntN(10) == 0 {
		add(mount.Read, "/")
	}
	effects := []mount.Effect{mount.Read, mount.Write, mount.DenyRead, mount.DenyWrite}
	for range 2 + random.IntN(8) {
		add(effects[random.IntN(len(effects))], pick(slices.Concat(w.paths, w.links)))
	}
	var err error
	if w.policy, err = mount.Resolve(w.request); err != nil {
		return nil
	}
	return w
}

// disagreements lists where a profile's answers differ from the policy's.
func (w *world) disagreements(m *model) []string {
	var found []string
	expect := func(want bool, p string, operations ...string) {
		for _, operation := range operations {
			if m.allows(operation, file(p)) != want {
				found = append(found, fmt.Sprintf("%s on %q: want allowed = %t", operation, p, want))
			}
		}
	}
	for _, known := range w.paths {
		// Rules bind paths, so what is made beneath a path has the same access.
		fresh := known + "/fresh"
		read, write := w.policy.Read(known).Allowed, w.policy.Write(known).Allowed
		expect(write, fresh, "file-write-create", "file-write-unlink")
		expect(read, fresh, "file-read-metadata")
		for _, p := range []string{known, fresh} {
			expect(read, p, readOperations...)
			expect(write, p, writeOperations...)
		}
		for p := known; p != "/"; p = filepath.Dir(p) {
			if !write {
				expect(false, p, "file-write-unlink", "file-write-create")
			}
			if read {
				expect(true, p, "file-read-metadata", "file-test-existence")
			}
		}
	}
	for _, link := range w.links {
		if w.policy.Read(link).Allowed {
			expect(true, link, "file-read-metadata")
		}
	}
	for _, r := range w.request.Rules {
		if r.Effect >= mount.DenyRead && slices.Contains(w.links, r.Path) {
			for p := r.Path; p != "/"; p = filepath.Dir(p) {
				expect(false, p, "file-write-unlink")
			}
		}
	}
	return found
}

func TestProfileAgreesWithPolicy(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	// As a control, the comparison must notice when any one kind of rule is lost.
	noticed := map[string]int{
		"(allow " + string(reading): 0, "(deny " + string(reading): 0,
		"(allow " + string(writing): 0, "(deny " + string(writing): 0,
		"(allow " + string(lookUp): 0, "(deny " + string(replacing): 0,
	}
	const enough = 5
	judged, absentGuards := 0, 0
	for seed := range uint64(400) {
		w := newWorld(t, fmt.Sprintf("%s/%d", root, seed), seed)
		if w == nil {
			continue
		}
		judged++
		plan := w.policy.Plan()
		if slices.ContainsFunc(plan.Guards, func(g mount.Guard) bool { return g.Absent }) {
			absentGuards++
		}
		profile := generate(t, Request{Plan: plan, Tag: "run"})
		if found := w.disagreements(load(t, profile)); len(found) > 0 {
			t.Fatalf("seed %d:\n%s\n%+v\n%q", seed, strings.Join(found, "\n"), w.request, profile.Parameters)
		}
		for start, count := range noticed {
			if count < enough && len(w.disagreements(load(t, without(profile, start)))) > 0 {
				noticed[start]++
			}
		}
	}
	if judged < 300 || absentGuards < 30 {
		t.Errorf("only %d policies were judged, %d of them with an absent denial", judged, absentGuards)
	}
	for start, count := range noticed {
		if count < enough {
			t.Errorf("the loss of %s ...) was noticed only %d times", start, count)
		}
	}
}

func without(profile Profile, start string) Profile {
	lines := slices.DeleteFunc(strings.Split(profile.Text, "\n"), func(line string) bool { return strings.HasPrefix(line, start) })
	return Profile{strings.Join(lines, "\n"), profile.Parameters}
}
