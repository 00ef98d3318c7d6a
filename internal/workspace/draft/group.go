package draft

import (
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/patch"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// maxMerged is the size of the largest file that is merged, and so of the largest whose old text is kept.
const maxMerged = 8 << 20

// group is the path of the folder that holds all drafts of one of the host's folders.
type group string

func (g group) versions() string     { return string(g) + "/.versions" }
func (g group) replacedPath() string { return string(g) + "/.replaced.json" }

func (g group) drafts() []string {
	paths, _ := filepath.Glob(fsutil.EscapeGlob(string(g)) + "/[^.]*") // the pattern is valid
	return paths
}

// lock takes the folder's lock, once no killed apply is left to undo.
func (g group) lock(how int) (unlock func(), err error) {
	for {
		unlock, err = lockPath(string(g), how)
		if err != nil || !g.interrupted() {
			return unlock, err
		}
		unlock()
		if err := g.recover(); err != nil {
			return nil, err
		}
	}
}

// keep stores the text of a file, if it still is version v and can be merged. If that fails, a merge
// becomes a conflict, so there is no error.
func (g group) keep(v version, dir *tree.Dir, path string) {
	kept := g.versions() + "/" + v.Hash
	if v.Kind != tree.File || v.Size > maxMerged || exists(kept) {
		return
	}
	if err := os.MkdirAll(g.versions(), 0o700); err != nil {
		return
	}
	source, _, err := dir.FileAt(path)
	if err != nil {
		return
	}
	defer source.Close()
	if start, _ := io.ReadAll(io.LimitReader(source, patch.SniffSize)); patch.IsBinary(start) {
		return
	}
	copied, err := os.CreateTemp(g.versions(), ".new")
	if err != nil {
		return
	}
	hash, err := tree.Hash(source, v.Size, copied)
	closeErr := copied.Close()
	if err != nil || closeErr != nil || hash != v.Hash {
		os.Remove(copied.Name())
		return
	}
	if err := os.Rename(copied.Name(), kept); err != nil {
		os.Remove(copied.Name())
	}
}

// kept returns the path of a version's text, or "" if it is not kept or did not survive a crash.
func (g group) kept(v version) string {
	file, err := os.Open(g.versions() + "/" + v.Hash)
	if err != nil {
		return ""
	}
	defer file.Close()
	if hash, err := tree.Hash(file, v.Size, nil); err != nil || hash != v.Hash {
		return ""
	}
	return file.Name()
}

// replacement says what the host had at a path until an apply changed it. It tells a draft that was
// running then which version it started from.
type replacement struct {
	Path    text    `json:"path"`
	Version version `json:"version"`
	// From and Until are when the host got that version, and when it lost it.
	From  int64 `json:"from"`
	Until int64 `json:"until"`
}

// replaced returns the replacements by path, oldest first.
func (g group) replaced() (map[string][]replacement, error) {
	var all []replacement
	err := readJSON(g.replacedPath(), &all)
	byPath := map[string][]replacement{}
	for _, r := range all {
		byPath[string(r.Path)] = append(byPath[string(r.Path)], r)
	}
	return byPath, err
}

// addReplaced keeps only the replacements that some unfinished run could ask for.
func (g group) addReplaced(more []replacement) error {
	oldestRun := int64(math.MaxInt64)
	for _, draft := range g.drafts() {
		if since := readSince(draft + "/current"); since != 0 {
			oldestRun = min(oldestRun, since)
		}
	}
	var all []replacement
	if err := readJSON(g.replacedPath(), &all); err != nil {
		return err
	}
	all = slices.DeleteFunc(append(all, more...), func(r replacement) bool { return r.Until < oldestRun })
	return writeJSON(g.replacedPath(), all)
}
