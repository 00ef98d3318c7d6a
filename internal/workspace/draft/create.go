package draft

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/commits"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// create makes the draft in one step. fill makes its folder current. If the draft exists, the error is fs.ErrExist.
func (d *Draft) create(fill func(current string) error) error {
	return d.build(func(built string) error {
		if err := os.Mkdir(built, 0o700); err != nil {
			return err
		}
		if err := d.describe(built); err != nil {
			return err
		}
		if err := os.WriteFile(built+"/in-use", nil, 0o600); err != nil {
			return err
		}
		if err := fill(built + "/current"); err != nil {
			return err
		}
		return unix.Rename(built, d.path)
	})
}

// startOverlay makes an empty upper folder, which gives the overlay's top its mode.
func startOverlay(current string, host *tree.Dir) error {
	top, err := host.Stat(".")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(current+"/files", 0o700); err != nil {
		return err
	}
	// The kernel would mount without these attributes, and then fail to remove folders.
	if err := unix.Setxattr(current, "user.carrel", []byte("y"), 0); err != nil {
		cause := fmt.Errorf("the file system of the drafts has no extended attributes: %w", err)
		return KindError{cause, "point XDG_STATE_HOME to one that has"}
	}
	return unix.Chmod(current+"/files", top.Mode|0o700)
}

// startCopy copies the host's folder, less its hidden paths, and records every file.
func (d *Draft) startCopy(current string, host *tree.Dir) error {
	if err := os.MkdirAll(current+"/files", 0o700); err != nil {
		return err
	}
	all := records{}
	inGitFolder := map[string]bool{".git": true}
	hidden := d.rules.hiddenSet()
	copier := tree.Copier{
		Skip: func(path string) bool { return hidden[path] },
		Copied: func(path string, copied tree.Info, content string) {
			if !fsutil.WithinAny(path, inGitFolder) {
				all[path] = record{Base: versionOf(copied, content), Same: copied.Stamp}
			}
		},
	}
	if err := copyInto(current+"/files", host, copier); err != nil {
		return err
	}
	files, err := tree.OpenOwn(current + "/files")
	if err != nil {
		return err
	}
	defer files.Close()
	s := state{Head: commits.ReadHead(files, commits.Head{}), Copied: time.Now().UnixNano()}
	if err := all.write(current); err != nil {
		return err
	}
	return s.write(current)
}
