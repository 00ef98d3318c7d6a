package draft

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/commits"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// A journal makes an apply all or nothing. The host's folder is changed only by renames to and from a
// stage: each old file goes out to it, and each new one comes in from it. So the names in the stage
// tell how far an apply has come, and renaming them back undoes it, at any point and any number of times.
//
// The apply counts as done once the journal's file has been renamed to appliedPath.
type journal struct {
	Draft  string `json:"draft"`
	Folder text   `json:"folder"`
	// StageInFolder names the stage if it lies in the host's folder, because the store is on another mount.
	StageInFolder string `json:"stage_in_folder,omitempty"`
	// Steps have each folder before its contents.
	Steps []step     `json:"steps"`
	Ref   *refUpdate `json:"ref,omitempty"`
	Began int64      `json:"began"`
}

// step changes one path.
type step struct {
	Path text    `json:"path"`
	Old  version `json:"old,omitzero"`
	New  version `json:"new,omitzero"`
	// OldStamp is the host's file as it was compared.
	OldStamp tree.Stamp `json:"old_stamp,omitzero"`
	// Base is the draft's own version, which it is compared with from now on.
	Base version `json:"base,omitzero"`
}

// onlyMode reports whether the step keeps a folder, and sets its mode.
func (s step) onlyMode() bool { return s.Old.Kind == tree.Folder && s.New.Kind == tree.Folder }

// mustOpen reports whether the step is about a folder whose mode shuts its owner out.
func (s step) mustOpen() bool { return s.Old.Kind == tree.Folder && s.Old.Mode&0o700 != 0o700 }

// stagedMarker is made in the stage once all new files are there, before the first rename.
const stagedMarker = "complete"

// maxSyncedSingly is the number of steps up to which it is quicker to sync each file than the whole file system.
const maxSyncedSingly = 64

func (g group) journalPath() string { return string(g) + "/.journal.json" }
func (g group) appliedPath() string { return string(g) + "/.applied.json" }
func (g group) interrupted() bool   { return exists(g.journalPath()) || exists(g.appliedPath()) }

// pause is called between any two changes that an apply or its recovery makes. Tests kill or disturb it there.
var pause = func() {}

var errHostChanged = fmt.Errorf("%w, which changed it just now", ErrConflict)

func (j *journal) begin(g group) error {
	j.Began = time.Now().UnixNano()
	// A journal that is not yet on the disk must not have its name, or a crash could leave it unreadable.
	unsynced := string(g) + "/.unsynced.json"
	if err := writeJSON(unsynced, j); err != nil {
		return err
	}
	if err := syncPaths(unsynced); err != nil {
		return err
	}
	if err := os.Rename(unsynced, g.journalPath()); err != nil {
		return err
	}
	return syncPaths(string(g))
}

// withStageParent calls use with the folder that holds the stage, and the stage's name.
func (j *journal) withStageParent(g group, host *tree.Dir, use func(parent *tree.Dir, name string) error) error {
	if j.StageInFolder != "" {
		return use(host, j.StageInFolder)
	}
	parent, err := tree.OpenOwn(string(g))
	if err != nil {
		return err
	}
	defer parent.Close()
	return use(parent, ".stage")
}

// run has fill make the new files, takes every step, and commits the journal.
func (j *journal) run(g group, host *tree.Dir, fill func(stage *tree.Dir) error) error {
	err := j.withStageParent(g, host, func(parent *tree.Dir, name string) error {
		pause()
		if err := unix.Mkdirat(parent.FD(), name, 0o700); err != nil {
			return fmt.Errorf("cannot make a folder for the new files: %w", err)
		}
		stage, err := parent.Dir(name)
		if err != nil {
			return err
		}
		defer stage.Close()
		if err := fill(stage); err != nil {
			return err
		}
		if err := unix.Mkdirat(stage.FD(), stagedMarker, 0o700); err != nil {
			return err
		}
		if err := unix.Fsync(stage.FD()); err != nil {
			return err
		}
		return j.takeSteps(host, stage)
	})
	if err != nil {
		return err
	}
	if j.Ref != nil {
		pause()
		if err := j.repository().Update(j.Ref.Ref, j.Ref.From, j.Ref.To); err != nil {
			return err
		}
	}
	pause()
	if err := os.Rename(g.journalPath(), g.appliedPath()); err != nil {
		return err
	}
	_ = syncPaths(string(g)) // after a crash the apply is then undone, which is safe too
	return nil
}

func (j *journal) repository() commits.Repository { return commits.Repository(j.Folder + "/.git") }

// action is one part of a step. parent is the host's folder that holds the step's path.
type action func(s step, number int, parent *tree.Dir, name string, stage *tree.Dir) error

// each runs an action for the steps that it applies to.
func (j *journal) each(order stepOrder, host, stage *tree.Dir, applies func(step) bool, do action) error {
	for number, s := range order(j.Steps) {
		if !applies(s) {
			continue
		}
		pause()
		// The path is looked up again for each action, through no symlink, since a neighbour may be swapping folders.
		err := host.At(string(s.Path), func(parent *tree.Dir, name string) error {
			return do(s, number, parent, name, stage)
		})
		if tree.Gone(err) || errors.Is(err, unix.EEXIST) {
			err = errHostChanged
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.Path, err)
		}
	}
	return nil
}

type stepOrder func([]step) iter.Seq2[int, step]

func foldersFirst(steps []step) iter.Seq2[int, step]  { return slices.All(steps) }
func contentsFirst(steps []step) iter.Seq2[int, step] { return slices.Backward(steps) }

func (j *journal) takeSteps(host, stage *tree.Dir) error {
	// A read-only folder that gets another mode, or goes, must be writable while its contents change.
	if err := j.each(foldersFirst, host, stage, step.mustOpen, openFolder); err != nil {
		return err
	}
	removes := func(s step) bool { return s.Old.Kind != tree.Absent && s.New.Kind == tree.Absent }
	if err := j.each(contentsFirst, host, stage, removes, moveOut); err != nil {
		return err
	}
	adds := func(s step) bool { return s.New.Kind != tree.Absent && !s.onlyMode() }
	if err := j.each(foldersFirst, host, stage, adds, replace); err != nil {
		return err
	}
	if err := j.syncFolders(host); err != nil {
		return err
	}
	return j.each(contentsFirst, host, stage, func(s step) bool { return s.New.Kind == tree.Folder }, setMode)
}

func openFolder(s step, _ int, parent *tree.Dir, name string, _ *tree.Dir) error {
	return chmodFolder(parent, name, s.Old.Mode|0o700)
}

func setMode(s step, _ int, parent *tree.Dir, name string, _ *tree.Dir) error {
	return chmodFolder(parent, name, s.New.Mode)
}

// chmodFolder keeps the setgid and sticky bits that the host's folder has.
func chmodFolder(parent *tree.Dir, name string, mode uint32) error {
	info, err := parent.Stat(name)
	if err != nil {
		return err
	} else if info.Kind != tree.Folder {
		return errHostChanged
	}
	return parent.Chmod(name, info.Mode&^0o777|mode)
}

// moveOut checks the old file before the rename and after it, since the user may be saving it just now.
func moveOut(s step, number int, parent *tree.Dir, name string, stage *tree.Dir) error {
	info, err := parent.Stat(name)
	if err != nil {
		return err
	}
	// The change time of a file with several names also moves when an earlier step renames another of them.
	if !s.isOld(info) || info.Kind == tree.File && !info.HardLinked && info.Changed != s.OldStamp.Changed {
		return errHostChanged
	}
	if err := parent.Move(name, stage, oldName(number)); err != nil {
		return err
	}
	info, err = stage.Stat(oldName(number))
	if err != nil || !s.isOld(info) {
		return errHostChanged
	}
	if info.Kind == tree.Folder && !isEmpty(stage, oldName(number)) {
		return errHostChanged
	}
	return nil
}

func (s step) isOld(info tree.Info) bool {
	return info.Kind == s.Old.Kind && info.Inode == s.OldStamp.Inode &&
		(info.Kind == tree.Folder || info.Size == s.OldStamp.Size && info.Modified == s.OldStamp.Modified)
}

func isEmpty(parent *tree.Dir, name string) bool {
	dir, err := parent.Dir(name)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, err := dir.Names()
	return err == nil && len(names) == 0
}

func replace(s step, number int, parent *tree.Dir, name string, stage *tree.Dir) error {
	if s.Old.Kind != tree.Absent {
		if err := moveOut(s, number, parent, name, stage); err != nil {
			return err
		}
		pause()
	}
	return stage.Move(newName(number), parent, name)
}

// syncFolders sees that the renames are on the disk before the journal says so.
func (j *journal) syncFolders(host *tree.Dir) error {
	if len(j.Steps) > maxSyncedSingly {
		return host.SyncAll()
	}
	synced := map[string]bool{}
	for _, s := range j.Steps {
		folder := tree.Parent(string(s.Path))
		if synced[folder] {
			continue
		}
		synced[folder] = true
		err := host.At(string(s.Path), func(parent *tree.Dir, _ string) error { return unix.Fsync(parent.FD()) })
		if err != nil && !tree.Gone(err) {
			return fmt.Errorf("%s: %w", s.Path, err)
		}
	}
	return nil
}
