package gitdir

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// The host and the sandbox share an index, but for two flags:
//
//   - git status runs git in the path of each gitlink, where the command can put any repository. So a gitlink
//     that the command adds is assume-unchanged on the host, until the user lifts that.
//   - git add -A fails on a tracked path that is hidden. So that is skip-worktree in the sandbox.
//
// While the two differ, a copy of the host's index with the sandbox's flags is mounted on it. The mount falls off
// when anyone saves the index, so it is never out of date.

// flaggedSuffix names an empty file in the agent's folder. It tells the next run that an index needs a copy.
const flaggedSuffix = "@flagged"

// maxIndexes bounds the indexes that are looked at each time git starts.
const maxIndexes = 1000

const errSparse = refusal("a sparse index can hide a gitlink, so it needs index.sparse in the host's repository")

type indexState struct {
	// entered are the gitlinks that the host's git has entered at some time in this run. They may come back.
	entered map[string]bool
	// hidden are the hidden paths of the working tree, relative to it.
	hidden   map[string]bool
	worktree string
	// seen is the host's index as it was last looked at. copied means that some copy has been mounted.
	seen   unix.Stat_t
	copied bool
}

func (b *Broker) indexOf(gitDir string) *indexState {
	state := b.indexes[gitDir]
	if state == nil {
		state = &indexState{entered: map[string]bool{}, hidden: map[string]bool{}}
		if len(b.indexes) < maxIndexes {
			b.indexes[gitDir] = state
		}
	}
	return state
}

func (b *Broker) findHiddenInWorktrees() {
	for _, hidden := range b.Hidden {
		if _, write := b.Policy.At(path.Dir(hidden)); !write.Allowed {
			continue
		}
		worktree := git.WorktreeOf(path.Dir(hidden))
		if worktree == "" {
			continue
		}
		p, found := b.find(path.Join(git.FolderOf(worktree), "index"))
		if found && p.class == checked && !p.foreign {
			state := b.indexOf(p.gitDir)
			state.worktree = worktree
			state.hidden[hidden[len(worktree)+1:]] = true
		}
	}
}

// isHidden takes a path of the index. A grant may bring a path back beneath a hidden folder.
func (b *Broker) isHidden(state *indexState, name string) bool {
	if !fsutil.WithinAny(name, state.hidden) {
		return false
	}
	read, _ := b.Policy.At(fsutil.Join(state.worktree, name))
	return !read.Allowed
}

// flaggedFile returns the path of the file with flaggedSuffix for an index.
func (b *Broker) flaggedFile(index place) string {
	index.copied = index.path
	return b.copyPath(index) + flaggedSuffix
}

func (b *Broker) findFlaggedIndexes() {
	for _, top := range b.Folders {
		names, _ := listNames(b.copiesIn(top.Path)) // most agents have none
		for _, name := range names {
			escaped, isFlagged := strings.CutSuffix(name, flaggedSuffix)
			if relative, err := url.QueryUnescape(escaped); isFlagged && err == nil {
				b.indexOf(path.Dir(path.Join(top.Path, relative)))
			}
		}
	}
}

// acceptIndex returns an index that the command has saved, with the host's flags.
func (b *Broker) acceptIndex(p place, contents []byte) ([]byte, error) {
	var hasGitlinks, isSparse bool
	err := git.CheckIndex(contents, git.HashSizeOf(p.gitDir))
	if err == nil {
		err = git.EntriesIn(contents, p.gitDir, func(e git.Entry) {
			hasGitlinks = hasGitlinks || e.Gitlink
			isSparse = isSparse || e.Collapsed
		})
	}
	if err != nil {
		return nil, refusal(err.Error())
	}
	if isSparse && !git.UsesSparseIndex(p.gitDir) {
		return nil, errSparse
	}
	if !hasGitlinks && b.indexes[p.gitDir] == nil && !b.hasSubmodules(p.gitDir) {
		return contents, nil
	}

	state := b.indexOf(p.gitDir)
	before := b.readFlags(p, state)
	var flagged []string
	edited, err := git.SetFlags(contents, p.gitDir, func(e *git.Entry) {
		if b.isHidden(state, e.Path) {
			e.SkipWorktree = before[e.Path].SkipWorktree
		}
		if !e.Gitlink || state.entered[e.Path] {
			return
		}
		e.AssumeUnchanged = true
		if !before[e.Path].Gitlink {
			flagged = append(flagged, e.Path)
		}
	})
	if err != nil || edited == nil {
		return contents, err
	}
	if len(flagged) > 0 {
		b.noteFlagged(p, slices.Compact(flagged))
	}
	return edited, nil
}

func (b *Broker) hasSubmodules(gitDir string) bool {
	_, err := lstat(gitDir + "/modules")
	return err == nil
}

// readFlags returns the gitlinks and the hidden paths of the host's index.
func (b *Broker) readFlags(p place, state *indexState) map[string]git.Entry {
	entries := map[string]git.Entry{}
	index, _ := readFile(p.path, git.MaxIndexSize)
	// If it is missing or damaged, then each gitlink counts as new.
	err := git.EntriesIn(index, p.gitDir, func(e git.Entry) {
		if e.Gitlink || b.isHidden(state, e.Path) {
			entries[e.Path] = e
		}
	})
	if err != nil {
		return nil
	}
	for name, e := range entries {
		if e.Gitlink {
			state.entered[name] = e.Entered()
		}
	}
	return entries
}

func (b *Broker) noteFlagged(p place, names []string) {
	if b.prepareCopy(p) == nil {
		_ = writeFile(b.flaggedFile(p), nil, 0o600, nil) // at worst the next run sees the host's flags
	}
	what := textutil.Quote(names[0])
	if len(names) > 1 {
		what += fmt.Sprintf(" and %d more", len(names)-1)
	}
	b.Warn(fmt.Sprintf("%s has a new gitlink, %s, whose .git the command can write. Your git status passes over it; "+
		"once you have checked it, lift that with `git update-index --no-assume-unchanged`", p.path, what))
}

// refreshIndex mounts a copy of a git folder's index, if the host's has changed and the sandbox needs other flags.
func (b *Broker) refreshIndex(c *notify.Call, gitDir string) {
	state := b.indexes[gitDir]
	if state == nil {
		return
	}
	p, found := b.find(gitDir + "/index")
	if !found || p.foreign || b.isDenied(p) {
		return
	}
	// The host may save the index while it is copied. The copy would then cover the new one.
	const attempts = 5
	for range attempts {
		stat, err := lstat(p.path)
		if err != nil || stat.Ino == state.seen.Ino && stat.Ctim == state.seen.Ctim {
			return
		}
		state.seen = stat
		err = b.copyIndex(c, p, state)
		if isWorthAWarning(err) {
			b.Warn(fmt.Sprintf("cannot give the command its own flags in %s: %v", p.path, err))
		}
	}
}

func (b *Broker) copyIndex(c *notify.Call, p place, state *indexState) error {
	index, err := readFile(p.path, git.MaxIndexSize)
	if err != nil {
		return err
	}
	_, err = lstat(b.flaggedFile(p))
	hasFlagged, stillFlagged := err == nil, false
	edited, err := git.SetFlags(index, p.gitDir, func(e *git.Entry) {
		e.SkipWorktree = e.SkipWorktree || b.isHidden(state, e.Path)
		if e.Gitlink && e.AssumeUnchanged && hasFlagged {
			e.AssumeUnchanged = false
			stillFlagged = true
		}
	})
	if err != nil {
		return err
	}
	if hasFlagged && !stillFlagged {
		_ = unlink(b.flaggedFile(p), 0) // another run of the agent may have been quicker
	}
	if edited == nil && !state.copied {
		return nil
	}
	if edited == nil {
		edited = index // an earlier copy may be mounted on it
	}
	state.copied = true
	// Only the mount keeps the copy, so a killed run leaves none behind.
	file := temporaryName(p.gitDir)
	err = writeFile(file, edited, 0o600, []unix.Timespec{state.seen.Atim, state.seen.Mtim})
	if err != nil {
		return err
	}
	showErr := b.show(c, file, p.path)
	return errors.Join(showErr, unlink(file, 0))
}
