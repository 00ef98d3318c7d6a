package draft

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// Apply's error wraps one of these if it found a reason not to begin.
var (
	ErrConflict = errors.New("the draft conflicts with the host")
	ErrChanged  = errors.New("the draft has changed since it was reviewed")
)

// ApplyOptions choose what Apply takes.
type ApplyOptions struct {
	// Paths, if any, are the only ones to apply. Commits then stay behind.
	Paths []string
	// From is where relative Paths start, if it lies in the folder. Otherwise they start at the folder.
	From string
	// Ignored and Protected take those paths too.
	Ignored, Protected bool
	// Force takes the draft's side of each conflict.
	Force bool
	// Expect, if set, is the State of the review that was approved.
	Expect string
}

// Outcome is what Apply did, or why it did nothing.
type Outcome struct {
	// Applied are the paths that changed on the host, less the folders that only hold them. Merged are among them.
	Applied []string `json:"applied,omitempty"`
	Merged  []string `json:"merged,omitempty"`
	// HeldBack are protected paths.
	HeldBack  []string   `json:"held_back,omitempty"`
	Conflicts []Conflict `json:"conflicts,omitempty"`
	Skipped   []Skipped  `json:"skipped,omitempty"`
	Ignored   tree.Usage `json:"ignored"`
	Commits   *Commits   `json:"commits,omitempty"`
}

// Apply makes the draft's changes on the host: all of them or, with an error, none. The draft may be
// in use. It goes on to exist, with the applied paths no longer counting as changed.
func (d *Draft) Apply(options ApplyOptions) (Outcome, error) {
	unlock, err := d.lockWithFolder(exclusive)
	if err != nil {
		return Outcome{}, err
	}
	defer unlock()
	r, err := d.review(options.Ignored)
	if err != nil {
		return Outcome{}, err
	}
	defer r.Close()
	if options.Expect != "" && options.Expect != r.State {
		return Outcome{}, fmt.Errorf("%w: its state is not %s; nothing was applied", ErrChanged, options.Expect)
	}
	p, err := r.plan(options)
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{HeldBack: p.heldBack, Conflicts: p.conflicts, Skipped: r.Skipped, Ignored: r.Ignored}
	var update *refUpdate
	if r.Commits != nil && len(options.Paths) == 0 && len(p.conflicts) == 0 {
		var conflict string
		update, conflict, err = r.importCommits(options.Force)
		if err != nil {
			return outcome, err
		}
		if conflict != "" {
			outcome.Conflicts = []Conflict{{r.Commits.Branch, conflict}}
		}
	}
	if len(outcome.Conflicts) > 0 {
		return outcome, fmt.Errorf("%w; nothing was applied: name the other paths, "+
			"or add --force to take the draft's side", ErrConflict)
	}
	if len(p.items) == 0 && update == nil {
		return outcome, nil
	}
	if err := r.carryOut(p.items, update); err != nil {
		return outcome, err
	}
	if update != nil {
		outcome.Commits = r.Commits
	}
	outcome.add(p.items)
	if !d.inUse() {
		r.dropApplied(p.items)
	}
	return outcome, nil
}

func (o *Outcome) add(items []*item) {
	for _, it := range items {
		if it.visible() {
			o.Applied = append(o.Applied, it.path)
		}
		if it.merged() {
			o.Merged = append(o.Merged, it.path)
		}
	}
}

// visible reports whether a person would count a change: a folder that comes or goes with its files is none.
func (c *change) visible() bool {
	return !c.implied && (c.hostNames == 0 || c.draft.Kind != tree.Absent)
}

// carryOut writes the journal, puts the new files beside the host's folder, and then renames them in.
func (r *Review) carryOut(items []*item, update *refUpdate) error {
	g := r.draft.group()
	j := &journal{Draft: r.draft.Name, Folder: text(r.draft.Folder), Ref: update}
	if !r.copies.SameMount(r.host) {
		j.StageInFolder = ".carrel-apply-" + rand.Text()
	}
	for _, it := range items {
		j.Steps = append(j.Steps, step{
			Path: text(it.path), Old: it.host, OldStamp: it.hostInfo.Stamp, New: it.result, Base: it.draft,
		})
	}
	dismissRecoverer := startRecoverer(g)
	defer dismissRecoverer()
	if err := j.begin(g); err != nil {
		return fmt.Errorf("cannot write the journal: %w; nothing was applied", err)
	}
	err := j.run(g, r.host, func(stage *tree.Dir) error { return r.stage(items, stage, j.StageInFolder == "") })
	// With the journal committed this tidies up, and otherwise it undoes.
	recoveryErr := g.recoverLocked()
	switch {
	case err != nil && recoveryErr != nil:
		return fmt.Errorf("%w, and %w", err, recoveryErr)
	case err != nil:
		return fmt.Errorf("%w; nothing was applied", err)
	case recoveryErr != nil:
		return fmt.Errorf("the draft was applied, but %w", recoveryErr)
	}
	return nil
}

// stage makes each new file, link and folder in the stage, and sees that it is on the disk.
func (r *Review) stage(items []*item, stage *tree.Dir, sameMount bool) error {
	g := r.draft.group()
	for i, it := range items {
		if it.host.Kind == tree.File && it.result.Kind == tree.File {
			// Other drafts began with the host's text, and this one goes on from its own.
			g.keep(it.host, r.host, it.path)
			g.keep(it.draft, r.copies, it.own)
		}
		name := newName(i)
		var err error
		switch it.result.Kind {
		case tree.File:
			err = r.stageFile(it, stage, name, sameMount, len(items) <= maxSyncedSingly)
		case tree.Link:
			err = unix.Symlinkat(it.target, stage.FD(), name)
		case tree.Folder:
			err = unix.Mkdirat(stage.FD(), name, 0o700)
		default:
			continue
		}
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", it.path, err)
		}
		r.keepOwner(it, stage, name)
		pause()
	}
	if len(items) > maxSyncedSingly {
		return stage.SyncAll()
	}
	return unix.Fsync(stage.FD())
}

func (r *Review) stageFile(it *item, stage *tree.Dir, name string, sameMount, sync bool) error {
	file, _, err := r.copies.File(it.content)
	if err != nil {
		return err
	}
	defer file.Close()
	if sameMount {
		err = r.copies.Move(it.content, stage, name)
	} else {
		source := file
		file, err = stage.Create(name)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = tree.Hash(source, it.result.Size, file)
	}
	if err == nil {
		err = file.Chmod(os.FileMode(it.result.Mode))
	}
	if err != nil || !sync {
		return err
	}
	return file.Sync()
}

// keepOwner gives a staged file the owner and group of the one that it replaces, or the group that
// its folder hands down. Where the user may not, the file stays theirs, as after saving it in an editor.
func (r *Review) keepOwner(it *item, stage *tree.Dir, name string) {
	owner, group := it.hostInfo.Owner, it.hostInfo.Group
	if it.host.Kind == tree.Absent {
		parent, _ := r.host.Stat(".")
		if path := tree.Parent(it.path); path != "" {
			parent, _ = r.host.StatPath(path)
		}
		if parent.Mode&unix.S_ISGID == 0 {
			return
		}
		owner, group = -1, parent.Group
	}
	_ = unix.Fchownat(stage.FD(), name, owner, group, unix.AT_SYMLINK_NOFOLLOW)
}

// The names of a step's two files in the stage.
func newName(step int) string { return "new-" + strconv.Itoa(step) }
func oldName(step int) string { return "old-" + strconv.Itoa(step) }

// dropApplied removes applied files from an idle overlay, so that its next run sees the host's again,
// with whatever was merged in or is changed later. If it fails, the draft just keeps its copies.
func (r *Review) dropApplied(items []*item) {
	if r.draft.Kind != Overlay {
		return
	}
	all, err := r.draft.readRecords()
	if err != nil {
		return
	}
	for _, it := range items {
		// Where the draft hides the host's folder, its copy is the only one that shows.
		hidden := all[tree.Parent(it.path)].Listed
		onHost, _ := r.host.StatPath(it.path)
		if hidden || it.draft.Kind == tree.Folder || it.draft.Kind == tree.Absent && onHost.Kind != tree.Absent {
			continue
		}
		_ = r.files.At(it.path, func(parent *tree.Dir, name string) error {
			return unix.Unlinkat(parent.FD(), name, 0)
		})
	}
	_, _ = r.draft.scan(r.files, r.host, false) // it forgets their records
}
