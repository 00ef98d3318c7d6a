// Package private prepares the folders that belong to one sandbox: its persistent
// home, and the scratch folder that replaces its tmpfs mounts where a backend cannot mount.
package private

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
	"github.com/carrel-sandbox/carrel/mount"
)

const prefix = "carrel-"

// Folder is the canonical path of one run's scratch folder.
type Folder string

// Home replaces the home folder.
func (f Folder) Home() string { return string(f) + "/home" }

// Temporary replaces /tmp.
func (f Folder) Temporary() string { return string(f) + "/tmp" }

// SharedMemory replaces /dev/shm.
func (f Folder) SharedMemory() string { return string(f) + "/shm" }

// Own replaces OwnFolder.
func (f Folder) Own() string { return string(f) + "/own" }

// Name returns the folder that a run would have. tmpdir is the caller's TMPDIR, which may be empty.
func Name(tmpdir, run string) Folder {
	base, err := filepath.EvalSymlinks(cmp.Or(tmpdir, "/tmp"))
	if err != nil || !filepath.IsAbs(base) {
		base = "/tmp"
	}
	// macOS's own TMPDIR takes 56 of the 104 bytes that a socket's path may have.
	if strings.HasPrefix(base, "/private/var/folders/") {
		base = "/private/tmp"
	}
	return Folder(filepath.Join(base, prefix+run))
}

// Create makes the folder. What the plan puts in the home folder is linked
// there, so that programs find their granted dotfiles under $HOME.
func (f Folder) Create(plan *mount.Plan) error {
	if err := os.Mkdir(string(f), 0o700); err != nil {
		return fmt.Errorf("cannot make the sandbox's private folder: %w; point TMPDIR to one that can be written", err)
	}
	if err := f.fill(plan); err != nil {
		return errors.Join(err, f.Remove())
	}
	return nil
}

func (f Folder) fill(plan *mount.Plan) error {
	for _, folder := range []string{f.Home(), f.Temporary(), f.Own(), f.SharedMemory()} {
		if err := os.Mkdir(folder, 0o700); err != nil {
			return err
		}
	}
	if err := f.mirrorMaven(plan); err != nil {
		return err
	}
	var sealed []string
	for _, step := range plan.Steps {
		inHome := f.Home() + strings.TrimPrefix(step.Path, plan.Home)
		var err error
		switch {
		case plan.InKeptHome(step):
		case step.CreateIn == plan.Home && plan.Home != "" && step.Op == mount.Folder:
			err = os.Mkdir(inHome, 0o700)
			if step.Sealed {
				sealed = append(sealed, inHome)
			}
		case step.CreateIn == plan.Home && plan.Home != "":
			err = os.Symlink(step.Path, inHome)
		case step.Op == mount.Generated && filepath.Dir(step.Path) == OwnFolder:
			err = os.WriteFile(filepath.Join(f.Own(), filepath.Base(step.Path)), []byte(f.relocate(step)), 0o400)
		}
		if err != nil {
			return err
		}
	}
	// Only now, since nothing can be made in a sealed folder.
	for _, folder := range sealed {
		if err := os.Chmod(folder, mount.SealedMode); err != nil {
			return err
		}
	}
	return nil
}

// relocate returns the text of a generated file. Some settings name other such files by absolute paths.
func (f Folder) relocate(step mount.Step) string {
	if step.Path == OwnFolder+WgetConfig {
		return strings.Replace(step.Text, OwnFolder, f.Own(), 1)
	}
	if !strings.HasPrefix(step.Path, OwnFolder+GitConfig) {
		return step.Text
	}
	own := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(f.Own())
	return strings.ReplaceAll(step.Text, ` = "`+OwnFolder+"/", ` = "`+own+"/")
}

// Remove deletes the folder, even where the command made parts of it read-only,
// as Go does with its module cache.
func (f Folder) Remove() error {
	// RemoveAll goes on after an error, so as little as possible stays if some part cannot be deleted at all.
	if os.RemoveAll(string(f)) == nil {
		return nil
	}
	return tree.Remove(string(f))
}

// Remover is the name under which carrel, given a Folder, only removes it. An
// init whose supervisor was killed executes it.
const Remover = "carrel-remover"

func init() {
	if len(os.Args) == 2 && os.Args[0] == Remover && strings.HasPrefix(filepath.Base(os.Args[1]), prefix) {
		_ = Folder(os.Args[1]).Remove() // no one is left to tell
		os.Exit(0)
	}
}
