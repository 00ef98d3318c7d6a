package sbpl

import (
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"

	"github.com/carrel-sandbox/carrel/mount"
)

// access is what the command may do with the host's files. Each includes the one before.
type access int

const (
	closed access = iota
	readable
	writable
)

// tree is a Request's access to the host's files.
type tree struct {
	// from holds the access from each path down, until a deeper entry.
	from map[string]access
	// links are those that grants are spelled through.
	links []string
	// pinned are the folders that the plan keeps in place.
	pinned []string
}

func newTree(r Request) (*tree, error) {
	for _, p := range treePaths(r) {
		if !isClean(p) || p == "/" {
			return nil, fmt.Errorf("%q cannot go into a Seatbelt profile; name a canonical path below /", p)
		}
	}
	t := &tree{from: map[string]access{}}
	for _, step := range r.Plan.Steps {
		if err := t.add(step); err != nil {
			return nil, err
		}
	}
	// An absent path has no step, because nothing can be mounted on it.
	for _, guard := range r.Plan.Guards {
		if guard.Op == mount.ReadOnly {
			t.set(guard.Path, readable)
		} else {
			t.set(guard.Path, closed)
		}
	}
	if r.Scratch != "" {
		t.set(r.Scratch, writable)
	}
	for _, p := range r.Readable {
		t.set(p, readable)
	}
	for p := range t.from {
		for folder := range ancestors(p) {
			if slices.Contains(r.Readable, folder) {
				t.set(p, readable)
			}
		}
	}
	return t, nil
}

func treePaths(r Request) []string {
	paths := slices.Clone(r.Readable)
	if r.Scratch != "" {
		paths = append(paths, r.Scratch)
	}
	for _, step := range r.Plan.Steps {
		paths = append(paths, step.Path)
		paths = append(paths, step.Pinned...)
	}
	for _, guard := range r.Plan.Guards {
		paths = append(paths, guard.Path)
	}
	return paths
}

func (t *tree) add(step mount.Step) error {
	t.pinned = append(t.pinned, step.Pinned...)
	switch step.Op {
	case mount.BindWrite:
		t.set(step.Path, writable)
	case mount.BindRead, mount.ReadOnly:
		t.set(step.Path, readable)
	case mount.Hide, mount.Private, mount.Proc, mount.Devices:
		t.set(step.Path, closed)
	case mount.Generated:
		// The plan has this step in place of any denial of writing at its path.
		t.set(step.Path, min(t.accessAt(step.Path), readable))
	case mount.Symlink:
		t.links = append(t.links, step.Path)
	case mount.BindOverlay:
		return step.Origin.Errorf("the seatbelt backend cannot overlay %s, as it has no mounts; "+
			"grant it for reading, or give each agent a copy", step.Path)
	case mount.Folder:
	default:
		return fmt.Errorf("a Seatbelt profile cannot hold the step %s at %s", step.Op, step.Path)
	}
	return nil
}

// set gives a path its access. On a tie, the lesser holds.
func (t *tree) set(p string, a access) {
	if earlier, tie := t.from[p]; tie {
		a = min(a, earlier)
	}
	t.from[p] = a
}

func (t *tree) accessAt(p string) access {
	for ; p != "/"; p = path.Dir(p) {
		if a, ok := t.from[p]; ok {
			return a
		}
	}
	return closed
}

// boundaries are the paths where access may change, each before those beneath it.
func (t *tree) boundaries() []string { return slices.Sorted(maps.Keys(t.from)) }

// passages are the closed folders and links on the way to what is readable.
// realpath and mkdir -p look at each of them.
func (t *tree) passages() []string {
	ends := slices.Clone(t.links)
	for p, a := range t.from {
		if a != closed {
			ends = append(ends, p)
		}
	}
	return t.onTheWayTo(ends, closed)
}

// fixtures are the writable paths that must stay as they are. Rules follow
// paths, so renaming a folder would free what is denied in it, and moving one in
// would fill a denied path that is absent. A grant that was swapped for a link
// would lead elsewhere in the next run.
func (t *tree) fixtures() []string {
	return t.onTheWayTo(slices.Concat(t.boundaries(), t.pinned), writable)
}

// onTheWayTo returns, in order, those of ends and their ancestors that have access a.
func (t *tree) onTheWayTo(ends []string, a access) []string {
	seen := map[string]bool{}
	for _, end := range ends {
		seen[end] = true
		for folder := range ancestors(end) {
			seen[folder] = true
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(seen)), func(p string) bool { return t.accessAt(p) != a })
}

// ancestors yields each folder above a clean path, but not "/".
func ancestors(p string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for folder := path.Dir(p); folder != "/"; folder = path.Dir(folder) {
			if !yield(folder) {
				return
			}
		}
	}
}
