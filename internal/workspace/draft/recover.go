package draft

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// recoverer is the name under which carrel, given a group, waits for the end of its standard input and
// then recovers. It makes good a killed apply at once, and not only at the next use of a draft.
const recoverer = "carrel-recoverer"

func init() {
	if len(os.Args) == 2 && os.Args[0] == recoverer {
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = group(os.Args[1]).recover() // no one is left to tell, and the next use tries again
		os.Exit(0)
	}
}

// startRecoverer returns the function that dismisses it. If it cannot start, recovery only comes later.
var startRecoverer = func(g group) (dismiss func()) {
	program, _ := os.Executable()
	// In a session of its own, so that Ctrl-C does not end it too.
	cmd := &exec.Cmd{Path: program, Args: []string{recoverer, string(g)}, Dir: "/"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// cmd holds the pipe's other end, which the kernel closes if this process is killed.
	if _, err := cmd.StdinPipe(); err != nil {
		return func() {}
	}
	if err := cmd.Start(); err != nil {
		return func() {}
	}
	return func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

// recover undoes an apply that was cut short, or tidies up after one that was committed.
func (g group) recover() error {
	unlock, err := lockPath(string(g), exclusive)
	if err != nil {
		return err
	}
	defer unlock()
	return g.recoverLocked()
}

// recoverLocked needs the folder's exclusive lock. That also keeps others from the draft's records.
func (g group) recoverLocked() error {
	path := g.journalPath()
	committed := exists(g.appliedPath())
	if committed {
		path = g.appliedPath()
	} else if !exists(path) {
		return nil
	}
	var j journal
	err := readJSON(path, &j)
	if err == nil {
		err = j.finish(g, committed)
	}
	if err != nil {
		return fmt.Errorf("cannot recover from the apply in %s: %w", path, err)
	}
	pause()
	return os.Remove(path)
}

func (j *journal) finish(g group, committed bool) error {
	host, err := tree.OpenHost(string(j.Folder))
	if err != nil {
		return err
	}
	defer host.Close()
	return j.withStageParent(g, host, func(parent *tree.Dir, name string) error {
		if committed {
			err = j.noteApplied(g)
		} else {
			err = j.undoIn(host, parent, name)
		}
		if err != nil {
			return err
		}
		pause()
		return parent.Remove(name)
	})
}

func (j *journal) undoIn(host, parent *tree.Dir, name string) error {
	if marker, err := parent.StatPath(name + "/" + stagedMarker); err != nil || marker.Kind == tree.Absent {
		return err // nothing has been renamed, or all has been renamed back
	}
	stage, err := parent.Dir(name)
	if err != nil {
		return err
	}
	defer stage.Close()
	if j.Ref != nil && j.repository().Tip(j.Ref.Ref) == j.Ref.To {
		if err := j.repository().Update(j.Ref.Ref, j.Ref.To, j.Ref.From); err != nil {
			return err
		}
	}
	if err := j.undo(host, stage); err != nil {
		return err
	}
	if err := j.syncFolders(host); err != nil {
		return err
	}
	// Without the marker, a stage that is half removed does not look like files that were renamed in.
	return unix.Unlinkat(stage.FD(), stagedMarker, unix.AT_REMOVEDIR)
}

// undo takes the steps back. The user may have worked in the folder since, and that work is never lost.
func (j *journal) undo(host, stage *tree.Dir) error {
	inStage := func(name string) bool {
		info, _ := stage.Stat(name)
		return info.Kind != tree.Absent
	}
	// What cannot be found at its path any more is not there to be taken back.
	try := func(s step, do func(parent *tree.Dir, name string)) {
		pause()
		_ = host.At(string(s.Path), func(parent *tree.Dir, name string) error {
			do(parent, name)
			return nil
		})
	}
	for number, s := range j.Steps {
		if s.onlyMode() || s.New.Kind == tree.Folder && !inStage(newName(number)) {
			try(s, func(parent *tree.Dir, name string) { _ = chmodFolder(parent, name, s.New.Mode|0o700) })
		}
	}
	for number, s := range slices.Backward(j.Steps) {
		if s.New.Kind != tree.Absent && !s.onlyMode() && !inStage(newName(number)) {
			try(s, func(parent *tree.Dir, name string) { takeBack(s, parent, name, stage, newName(number)) })
		}
	}
	for number, s := range j.Steps {
		if inStage(oldName(number)) {
			pause()
			if err := putBack(s, host, stage, oldName(number)); err != nil {
				return fmt.Errorf("cannot put %s back: %w", s.Path, err)
			}
		}
	}
	for _, s := range slices.Backward(j.Steps) {
		if s.onlyMode() || s.mustOpen() {
			try(s, func(parent *tree.Dir, name string) { _ = chmodFolder(parent, name, s.Old.Mode) })
		}
	}
	return nil
}

// takeBack moves a new file out again, unless someone has changed it.
func takeBack(s step, parent *tree.Dir, name string, stage *tree.Dir, staged string) {
	info, err := parent.Stat(name)
	if err != nil || info.Kind != s.New.Kind {
		return
	}
	now, err := readVersion(parent, name, info)
	unreadable := errors.Is(err, unix.EACCES) && sameButHash(now, s.New)
	if now == s.New && info.Kind != tree.Folder || unreadable || info.Kind == tree.Folder && isEmpty(parent, name) {
		_ = parent.Move(name, stage, staged)
	}
}

// putBack returns an old file to its path. If that is taken or gone, the file goes to the top of the
// folder, under a name that says what it is.
func putBack(s step, host, stage *tree.Dir, staged string) error {
	err := host.At(string(s.Path), func(parent *tree.Dir, name string) error {
		return stage.Move(staged, parent, name)
	})
	if !errors.Is(err, unix.EEXIST) && !tree.Gone(err) {
		return err
	}
	name := fmt.Sprintf("%.200s.before-apply-%d", filepath.Base(string(s.Path)), time.Now().UnixNano())
	return stage.Move(staged, host, name)
}

// noteApplied tells the drafts of the folder what a committed apply has changed.
func (j *journal) noteApplied(g group) error {
	d := &Draft{path: string(g) + "/" + j.Draft}
	all, err := d.readRecords()
	if err != nil {
		return err
	}
	var replaced []replacement
	for _, s := range j.Steps {
		path := string(s.Path)
		all[path] = record{Base: s.Base, Listed: all[path].Listed}
		replaced = append(replaced, replacement{Path: s.Path, Version: s.Old, From: s.OldStamp.Changed, Until: j.Began})
	}
	if err := all.write(d.current()); err != nil {
		return err
	}
	if err := g.addReplaced(replaced); err != nil {
		return err
	}
	if j.Ref == nil {
		return nil
	}
	state, err := d.readState()
	if err != nil {
		return err
	}
	state.Delivered = j.Ref.To
	return state.write(d.current())
}
