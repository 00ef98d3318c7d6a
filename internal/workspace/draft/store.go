package draft

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
	"github.com/carrel-sandbox/carrel/profiles"
)

// format is the version of all that a draft stores.
const format = 1

// Errors that a caller may want to tell from others.
var (
	ErrNotFound = errors.New("no such draft")
	ErrInUse    = errors.New("in use by a running sandbox")
)

// Store is the path of the folder that holds a user's drafts.
type Store string

// StoreOf returns the store of a user, given their XDG_STATE_HOME and their home folder.
func StoreOf(stateHome, home string) Store {
	if !filepath.IsAbs(stateHome) {
		stateHome = home + "/.local/state"
	}
	return Store(filepath.Clean(stateHome + "/carrel/drafts"))
}

// Kind is how a draft keeps its files.
type Kind string

// The kinds.
const (
	// Overlay keeps only what has changed, and is mounted over the host's folder.
	Overlay Kind = "overlay"
	// Copy is the whole folder, at a path of its own.
	Copy Kind = "copy"
)

// Draft is one agent's view of one folder.
type Draft struct {
	Name string
	// Folder is the host's, and canonical.
	Folder  string
	Kind    Kind
	Created time.Time

	path  string
	rules rules
	// damage is why draft.json cannot be used. Such a draft can only be listed, and perhaps discarded.
	damage error
}

// description is draft.json.
type description struct {
	Format  int       `json:"format"`
	Folder  text      `json:"folder"`
	Kind    Kind      `json:"kind"`
	Created time.Time `json:"created"`
	Rules   rules     `json:"rules"`
}

var errNewerFormat = errors.New("a newer carrel made it")

// Path returns where the draft of a name and a canonical folder is kept, whether or not it exists.
func (s Store) Path(name, folder string) string {
	hash := sha256.Sum256([]byte(folder))
	return fmt.Sprintf("%s/%x/%s", s, hash[:12], name)
}

// The parts of a draft that a sandbox is made from, relative to its Path.
const (
	FilesPath = "current/files"
	MaskPath  = "mask"
	WorkPath  = "work"
)

func (d *Draft) files() string   { return d.path + "/" + FilesPath }
func (d *Draft) current() string { return d.path + "/current" }
func (d *Draft) group() group    { return group(filepath.Dir(d.path)) }

func load(path string) (*Draft, error) {
	d := &Draft{Name: filepath.Base(path), path: path}
	if _, err := os.Lstat(path); err != nil {
		return nil, err
	}
	var stored description
	err := readJSON(path+"/draft.json", &stored)
	switch {
	case stored.Format > format:
		d.damage = fmt.Errorf("cannot use the draft %s: %w, in format %d, and this one reads format %d; upgrade carrel",
			d.Name, errNewerFormat, stored.Format, format)
	case err != nil || stored.Format != format:
		d.damage = fmt.Errorf("the draft %s is damaged: %w; its files are in %s, "+
			"and `carrel discard %[1]s` deletes them",
			d.Name, cmp.Or(err, errors.New("draft.json is missing or has no format")), d.files())
	}
	d.Folder = string(stored.Folder)
	d.Kind = stored.Kind
	d.Created = stored.Created
	d.rules = stored.Rules
	return d, nil
}

func (d *Draft) describe(path string) error {
	return writeJSON(path+"/draft.json", description{format, text(d.Folder), d.Kind, d.Created, d.rules})
}

// List returns every draft, by name and then by folder.
func (s Store) List() ([]*Draft, error) { return s.named("[^.]*") }

// IsEmpty reports whether the store has no draft.
func (s Store) IsEmpty() bool {
	groups, _ := os.ReadDir(string(s)) // what cannot be listed cannot be reached either
	hasDraft := func(g fs.DirEntry) bool { return len(group(string(s)+"/"+g.Name()).drafts()) > 0 }
	return !slices.ContainsFunc(groups, hasDraft)
}

func (s Store) named(glob string) ([]*Draft, error) {
	paths, err := filepath.Glob(fsutil.EscapeGlob(string(s)) + "/*/" + glob)
	if err != nil {
		return nil, err
	}
	var drafts []*Draft
	for _, path := range paths {
		d, err := load(path)
		if err == nil {
			drafts = append(drafts, d)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	slices.SortFunc(drafts, func(a, b *Draft) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Folder, b.Folder))
	})
	return drafts, nil
}

// Find returns the draft of a name and a folder. Without a folder it is the name's only draft, or else
// the one of the deepest folder that holds the canonical path workdir.
func (s Store) Find(name, folder, workdir string) (*Draft, error) {
	if err := checkWord(name); err != nil {
		return nil, err
	}
	if folder != "" {
		return s.findOf(name, folder)
	}
	drafts, err := s.named(name)
	switch {
	case err != nil:
		return nil, err
	case len(drafts) == 0:
		return nil, s.notFound(name)
	case len(drafts) == 1:
		return drafts[0], nil
	}
	var folders []string
	for _, d := range slices.Backward(drafts) {
		if d.Folder != "" && fsutil.Within(workdir, d.Folder) {
			return d, nil
		}
		folders = append(folders, d.Folder)
	}
	return nil, fmt.Errorf("%s has drafts of several folders: %s; choose one with --folder",
		name, textutil.QuoteAll(folders))
}

func (s Store) findOf(name, folder string) (*Draft, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	// The draft of a folder that is gone can still be discarded.
	if canonical, err := filepath.EvalSymlinks(folder); err == nil {
		folder = canonical
	}
	d, err := load(s.Path(name, folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s has none of %s; `carrel drafts` lists them", ErrNotFound, name, folder)
	}
	return d, err
}

func (s Store) notFound(name string) error {
	drafts, _ := s.List() // only for the suggestion
	var names []string
	for _, d := range drafts {
		names = append(names, d.Name)
	}
	if nearest, ok := textutil.Nearest(name, names); ok {
		return fmt.Errorf("%w: %s; did you mean %q?", ErrNotFound, name, nearest)
	}
	return fmt.Errorf("%w: %s; `carrel drafts` lists them", ErrNotFound, name)
}

// checkWord keeps a name or a tag from being a path.
func checkWord(word string) error {
	if plain := profiles.PlainWord(word); plain != word {
		return fmt.Errorf("%q is not a plain word of letters, digits, dots, dashes and underscores; try %q",
			word, plain)
	}
	return nil
}

// Discard deletes the draft and its checkpoints.
func (d *Draft) Discard() error {
	if errors.Is(d.damage, errNewerFormat) {
		return d.damage
	}
	g := d.group()
	unlockGroup, err := g.lock(exclusive)
	if err != nil {
		return err
	}
	defer unlockGroup()
	unlock, err := lockPath(d.path, exclusive)
	if err != nil {
		return err
	}
	defer unlock()
	if d.inUse() {
		return d.inUseError()
	}
	// The rename makes it vanish in one step. If the removal is cut short, the next discard goes on with it.
	trash := string(g) + "/.discarded"
	if err := tree.Remove(trash); err != nil {
		return err
	}
	if err := os.Rename(d.path, trash); err != nil {
		return err
	}
	if len(g.drafts()) == 0 {
		err = errors.Join(tree.Remove(g.versions()), tree.Remove(g.replacedPath()))
	}
	return errors.Join(err, tree.Remove(trash))
}
