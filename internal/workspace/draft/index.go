package draft

import (
	"errors"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

const indexPath = ".git/index"

// hidesAnyOf reports whether the host has one of the hidden paths.
func (d *Draft) hidesAnyOf(host *tree.Dir) bool {
	return slices.ContainsFunc(d.rules.Hidden, func(path text) bool {
		info, _ := host.StatPath(string(path))
		return info.Kind != tree.Absent
	})
}

// skipHidden copies git's index from one folder to another, or onto itself, with the hidden paths
// marked skip-worktree. They are absent in the draft, so `git commit -a` would record them as deleted.
func (d *Draft) skipHidden(from, to *tree.Dir) error {
	file, info, err := from.FileAt(indexPath)
	if err != nil {
		return err
	}
	defer file.Close()
	index, err := io.ReadAll(io.LimitReader(file, git.MaxIndexSize))
	if err != nil {
		return err
	}
	hidden := d.rules.hiddenSet()
	// An index that cannot be parsed stays as it is, for git to complain of.
	edited, _ := git.SetFlags(index, d.Folder+"/.git", func(e *git.Entry) {
		e.SkipWorktree = e.SkipWorktree || fsutil.WithinAny(e.Path, hidden)
	})
	if edited != nil {
		index = edited
	} else if from == to {
		return nil
	}
	return to.At(indexPath, func(parent *tree.Dir, name string) error {
		return replaceFile(parent, name, index, info.Modified)
	})
}

// replaceFile sets the time too, which git compares with those of the files.
func replaceFile(parent *tree.Dir, name string, contents []byte, modified int64) error {
	temporary := name + ".carrel"
	_ = parent.Remove(temporary) // if it stays, Create fails
	file, err := parent.Create(temporary)
	if err != nil {
		return err
	}
	_, err = file.Write(contents)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := parent.SetModified(temporary, modified); err != nil {
		return err
	}
	return unix.Renameat(parent.FD(), temporary, parent.FD(), name)
}
