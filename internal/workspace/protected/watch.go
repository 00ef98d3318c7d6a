// Package protected polls for what no mount can prevent: protected names that appear in a write grant, which it
// may quarantine, and denials that do less than they seem to. It polls about once a second and at the end of the run,
// so the host may obey a new file for that long.
package protected

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/mount"
)

// Finding is something for the user to know, whether or not the command failed.
type Finding struct{ Path, Rule, Text string }

// Watch polls the protected names of one run.
type Watch struct {
	quarantine bool
	report     func(Finding)

	looking      sync.Mutex
	absent       []mount.Protected
	changeable   map[mount.Protected]string
	repositories []*repository
	poller       *poller
}

// Enforcement says whether a sandbox keeps the existing names read-only.
type Enforcement int

// Unless the names are Enforced, changes to the existing ones are reported too.
const (
	Enforced Enforcement = iota
	// MostlyEnforced is for a command with mount namespaces of its own, which a remount does not reach.
	MostlyEnforced
	OnlyReported
)

// Start records the present state, and starts to poll.
func Start(
	protected []mount.Protected, quarantine bool, enforcement Enforcement, activity Activity, report func(Finding),
) *Watch {
	w := &Watch{quarantine: quarantine, report: report, changeable: map[mount.Protected]string{}}
	for _, p := range protected {
		if p.Absent {
			w.absent = append(w.absent, p)
		} else if enforcement != Enforced {
			w.changeable[p] = fingerprint(p.Path)
		}
	}
	w.repositories = findRepositories(protected, enforcement != OnlyReported)
	w.poller = startPoller(activity, func() {}, w.Look)
	return w
}

// Close polls for the last time. Nothing inside may be running any more.
func (w *Watch) Close() {
	w.poller.stop()
	w.Look()
	for p, before := range w.changeable {
		if fingerprint(p.Path) != before {
			w.report(Finding{p.Path, p.Origin.String(), p.Path + " changed during the run, " +
				"and the host may execute it; check it before you use that folder"})
		}
	}
	for _, r := range w.repositories {
		r.index.Close()
	}
}

// Look polls at once, without waiting for the next interval.
func (w *Watch) Look() {
	w.looking.Lock()
	defer w.looking.Unlock()
	w.absent = slices.DeleteFunc(w.absent, w.lookFor)
	for _, r := range w.repositories {
		r.look(w)
	}
}

// lookFor reports p if it has appeared. The result is true if p need not be polled any more.
func (w *Watch) lookFor(p mount.Protected) bool {
	info, err := os.Lstat(p.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return false
	case err != nil:
		w.report(Finding{p.Path, p.Origin.String(), fmt.Sprintf("cannot tell whether %s appeared during the run: %v",
			p.Path, errors.Unwrap(err))})
		return false
	// What git init and git clone make is harmless as it stands, but may not stay so.
	case p.Name == git.PointerName && info.IsDir(), p.Name == git.HooksName && info.IsDir() && onlySamples(p.Path):
		return false
	case p.Name == git.PointerName && isPlainSubmodule(p.Path):
		return false
	case p.Name == git.ConfigName && info.Mode().IsRegular() && git.Harmless(git.Text(p.Path)):
		w.report(Finding{p.Path, p.Origin.String(), p.Path + " appeared during the run"})
		return false
	}
	// A commondir makes the host's git obey another folder's settings, and no tool has a use for a new one.
	moved := w.found(p, "appeared during the run, and the host may execute it",
		w.quarantine || p.Name == git.CommonDirName)
	return !moved
}

// found reports p, and whether it has been moved aside.
func (w *Watch) found(p mount.Protected, what string, moveAside bool) bool {
	text := fmt.Sprintf("%s %s (%s); check it before you use that folder", p.Path, what, p.Origin)
	moved := false
	if moveAside {
		newName, err := setAside(p)
		moved = err == nil
		if moved {
			text = fmt.Sprintf("%s %s (%s); it is now %s", p.Path, what, p.Origin, newName)
		} else {
			text += fmt.Sprintf("; it could not be renamed: %v", err)
		}
	}
	w.report(Finding{p.Path, p.Origin.String(), text})
	return moved
}

// setAside renames within the grant, wherever the agent's links lead, and over nothing.
func setAside(p mount.Protected) (string, error) {
	grant, err := os.OpenRoot(p.Grant)
	if err != nil {
		return "", err
	}
	defer grant.Close()
	name := strings.TrimPrefix(p.Path[len(p.Grant):], "/")
	newName := name + ".quarantined"
	if _, err := grant.Lstat(newName); err == nil {
		newName = fmt.Sprint(newName, ".", time.Now().UnixNano())
	}
	err = grant.Rename(name, newName)
	// The agent may have made the folder read-only.
	if errors.Is(err, fs.ErrPermission) && grant.Chmod(filepath.Dir(name), 0o700) == nil {
		err = grant.Rename(name, newName)
	}
	return filepath.Base(newName), err
}

func onlySamples(folder string) bool {
	entries, err := os.ReadDir(folder)
	isHook := func(e fs.DirEntry) bool { return !strings.HasSuffix(e.Name(), ".sample") }
	return err == nil && !slices.ContainsFunc(entries, isHook)
}

// fingerprint goes by the time of change, which the command cannot set.
func fingerprint(path string) string {
	const maxFiles = 1000
	var stamps []string
	_ = filepath.WalkDir(path, func(file string, _ fs.DirEntry, _ error) error {
		stamps = append(stamps, stamp(file))
		if len(stamps) == maxFiles {
			return fs.SkipAll
		}
		return nil
	})
	return strings.Join(stamps, " ")
}

func stamp(path string) string {
	var stat unix.Stat_t
	err := unix.Lstat(path, &stat)
	return fmt.Sprint(stat.Ino, stat.Size, stat.Ctim, err)
}
