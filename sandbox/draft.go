package sandbox

import (
	"io"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/patch"
)

// The errors of a Draft's methods, and of starting a sandbox with one, may wrap one of these.
var (
	ErrNoDraft = draft.ErrNotFound
	// ErrDraftInUse means that a running sandbox has the draft.
	ErrDraftInUse = draft.ErrInUse
	// ErrConflict means that the host has changed a path too. The Applied that comes with it names the paths.
	ErrConflict = draft.ErrConflict
	// ErrDraftChanged means that the draft is not in the state ApplyOptions.Expect.
	ErrDraftChanged = draft.ErrChanged
)

// Draft is one agent's kept copy-on-write view of a folder. A sandbox whose profile has
// Filesystem.Draft makes it. Its methods may be called from any goroutine or process.
type Draft struct {
	// Name is the agent's, and Folder is the host's.
	Name, Folder string
	store        draft.Store
}

// Drafts lists the user's drafts. env is as in Config: its XDG_STATE_HOME or HOME says where they are kept.
func Drafts(env []string) ([]Draft, error) {
	store := policy.DraftStore(caller.New(env, ""))
	stored, err := store.List()
	var drafts []Draft
	for _, d := range stored {
		drafts = append(drafts, Draft{d.Name, d.Folder, store})
	}
	return drafts, err
}

// OpenDraft finds the draft of a name. folder may be empty if the name has only one. env is as for Drafts.
func OpenDraft(name, folder string, env []string) (Draft, error) {
	store := policy.DraftStore(caller.New(env, ""))
	d, err := store.Find(name, folder, "")
	if err != nil {
		return Draft{}, err
	}
	return Draft{d.Name, d.Folder, store}, nil
}

func (d Draft) with(use func(*draft.Draft) error) error {
	stored, err := d.store.Find(d.Name, d.Folder, "")
	if err != nil {
		return err
	}
	return use(stored)
}

// Review is what a draft had changed at one moment.
type Review struct {
	// State names exactly these changes, for ApplyOptions.Expect.
	State   string
	Changes []Change
	// Commit is the last of the commits that Apply would bring, or "".
	Commit string
}

// Change is one changed path. Its paths are relative to the folder, and of the agent's choosing.
type Change struct {
	// OldPath is set for a rename.
	Path, OldPath string
	// Status is added, modified, deleted or renamed.
	Status string
	// Protected names are applied only on request.
	Protected, NewExecutable bool
	// Conflict says why it cannot be applied, or is empty.
	Conflict string
}

// Diff returns the draft's changes, and writes them to patchTo, unless that is nil, as a patch that
// `git apply` takes. withIgnored includes what the host's git rules ignore. The draft may be in use.
func (d Draft) Diff(patchTo io.Writer, withIgnored bool) (review Review, err error) {
	err = d.with(func(stored *draft.Draft) error {
		r, err := stored.Review(withIgnored)
		if err != nil {
			return err
		}
		defer r.Close()
		report, err := r.Report()
		if err != nil {
			return err
		}
		review = reviewOf(report)
		if patchTo == nil {
			return nil
		}
		return r.WritePatch(patchTo, patch.Style{})
	})
	return review, err
}

func reviewOf(report draft.Report) Review {
	review := Review{State: report.State}
	for _, c := range report.Changes {
		review.Changes = append(review.Changes,
			Change{c.Path, c.OldPath, c.Status, c.Protected, c.NewExecutable, c.Conflict})
	}
	if report.Commits != nil {
		review.Commit = report.Commits.Tip
	}
	return review
}

// ApplyOptions are the flags of `carrel apply`.
type ApplyOptions struct {
	// Paths, if any, are the only ones to apply. Relative ones start at the folder.
	Paths                     []string
	Ignored, Protected, Force bool
	// Expect, if set, is the State of the Review that was approved.
	Expect string
}

// Applied is what Apply did. Its paths are relative to the folder, and of the agent's choosing.
type Applied struct {
	// Paths have changed on the host. HeldBack are protected, and have not.
	Paths, HeldBack []string
	// Conflicts are set only with ErrConflict.
	Conflicts []string
	// Branch is the one that got the draft's commits, or "".
	Branch string
}

// Apply makes the draft's changes on the host: all of them or, with an error, none. The draft may be in use.
func (d Draft) Apply(options ApplyOptions) (applied Applied, err error) {
	err = d.with(func(stored *draft.Draft) error {
		outcome, err := stored.Apply(draft.ApplyOptions{
			Paths: options.Paths, Expect: options.Expect,
			Ignored: options.Ignored, Protected: options.Protected, Force: options.Force,
		})
		applied = Applied{Paths: outcome.Applied, HeldBack: outcome.HeldBack}
		for _, conflict := range outcome.Conflicts {
			applied.Conflicts = append(applied.Conflicts, conflict.Path)
		}
		if outcome.Commits != nil {
			applied.Branch = outcome.Commits.Branch
		}
		return err
	})
	return applied, err
}

// Discard deletes the draft and its checkpoints. It fails with ErrDraftInUse while a sandbox has it.
func (d Draft) Discard() error { return d.with((*draft.Draft).Discard) }

// Checkpoint saves the draft's state under a new tag. A sandbox that has the draft goes on running.
func (d Draft) Checkpoint(tag string) error {
	return d.with(func(stored *draft.Draft) error { return stored.Checkpoint(tag) })
}

// Rollback returns the draft to a checkpoint. It fails with ErrDraftInUse while a sandbox has it.
func (d Draft) Rollback(tag string) error {
	return d.with(func(stored *draft.Draft) error { return stored.Rollback(tag) })
}

// Fork copies the draft, without its checkpoints, for the agent of another name.
func (d Draft) Fork(name string) (Draft, error) {
	err := d.with(func(stored *draft.Draft) error {
		_, err := stored.Fork(name)
		return err
	})
	if err != nil {
		return Draft{}, err
	}
	return Draft{name, d.Folder, d.store}, nil
}
