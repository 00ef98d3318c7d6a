package draft

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// Conflict is a path, or a branch, that stops an apply.
type Conflict struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// plan is the part of a review that is to be applied.
type plan struct {
	// items have each folder before its contents.
	items     []*item
	conflicts []Conflict
	// heldBack are the protected paths that were left out.
	heldBack []string
}

func (r *Review) plan(options ApplyOptions) (plan, error) {
	wanted, err := r.wanted(options.Paths, options.From)
	if err != nil {
		return plan{}, err
	}
	var p plan
	// Contents decide for their folder, so they go first. needed are the folders that get something,
	// and emptied counts the names that leave each.
	needed := map[string]bool{}
	emptied := map[string]int{}
	for _, it := range slices.Backward(r.items) {
		conflict := it.conflict
		if options.Force {
			conflict = ""
		}
		removesFolder := it.host.Kind == tree.Folder && it.result.Kind != tree.Folder
		switch {
		case needed[it.path] && it.host.Kind != tree.Folder:
			if it.protected && !options.Protected {
				conflict = "it is a protected name, and in the way of other changes"
			}
		case it.implied || !fsutil.WithinAny(it.path, wanted):
			continue
		case it.protected && !options.Protected:
			if !removesFolder || it.hostNames == 0 || it.result.Kind != tree.Absent {
				p.heldBack = append(p.heldBack, it.path)
			}
			continue
		case removesFolder && emptied[it.path] < it.hostNames && it.result.Kind == tree.Absent:
			continue // what stays in it, such as ignored or denied files, keeps it
		case removesFolder && emptied[it.path] < it.hostNames:
			conflict = "it replaces a folder that holds files which are not applied"
		}
		if conflict != "" {
			p.conflicts = append(p.conflicts, Conflict{it.path, conflict})
		}
		if it.result.Kind == tree.Absent {
			emptied[tree.Parent(it.path)]++
		} else {
			needed[tree.Parent(it.path)] = true
		}
		p.items = append(p.items, it)
	}
	slices.Reverse(p.items)
	slices.Reverse(p.conflicts)
	slices.Reverse(p.heldBack)
	return p, nil
}

// wanted returns some paths as a set of relative ones, in which "" is the whole folder.
func (r *Review) wanted(paths []string, from string) (map[string]bool, error) {
	folder := r.draft.Folder
	if !fsutil.Within(from, folder) {
		from = folder
	}
	wanted := map[string]bool{"": len(paths) == 0}
	for _, path := range paths {
		if path == "" {
			return nil, errors.New("a path is empty; is a shell variable unset?")
		}
		path = filepath.Clean(fsutil.Join(from, path))
		if !fsutil.Within(path, folder) {
			return nil, fmt.Errorf("%s is not in the draft's folder, %s", path, folder)
		}
		path = strings.TrimPrefix(path[len(folder):], "/")
		wanted[path] = true
		only := map[string]bool{path: true}
		if path != "" && !slices.ContainsFunc(r.items, func(it *item) bool { return fsutil.WithinAny(it.path, only) }) {
			return nil, fmt.Errorf("the draft %s has no change at %s; `carrel diff %[1]s --stat` lists its changes",
				r.draft.Name, path)
		}
	}
	return wanted, nil
}
