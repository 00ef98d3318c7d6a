package sandbox

import (
	"fmt"
	"os"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft"
	"github.com/carrel-sandbox/carrel/mount"
)

// This file is about a sandbox that is granted a folder above carrel's state: a store of drafts, or the folder of
// warnings. It must not get at what is there, even at what is put there after its start.

// hiddenBy returns the guards of the folders that lie in a plan's grants, and that rules with one of the keys hide.
func hiddenBy(plan *mount.Plan, keys ...string) (folders []mount.Guard) {
	for _, guard := range plan.Guards {
		if slices.Contains(keys, guard.Origin.Key) && guard.Op == mount.Hide {
			folders = append(folders, guard)
		}
	}
	return folders
}

// createStores makes the folders of state that a plan lacks, and reports whether it must be made anew. A folder
// that appears later is hidden only after a moment, in which the command can open it for good.
func createStores(b *backend.Backend, plan *mount.Plan) (created bool) {
	if !b.Can.Mount {
		return false
	}
	for _, store := range hiddenBy(plan, mount.StoreKey, mount.WarningsKey) {
		// Where this fails, nothing can be kept there either.
		if store.Absent && os.MkdirAll(store.Path, 0o700) == nil {
			created = true
		}
	}
	return created
}

// declareReach is leaveStoresUnhidden for a run. The Reach keeps those stores empty until it is closed.
func declareReach(b *backend.Backend, spec *backend.Spec) (reach draft.Reach, err error) {
	err = leaveStoresUnhidden(b, spec, reach.Add)
	return reach, err
}

// leaveStoresUnhidden is for a backend that cannot hide a path in a write grant, and spoils a read grant by hiding one.
// Where it can, it drops the step that hides a store from the spec's plan, and calls keepEmpty for that store instead.
func leaveStoresUnhidden(
	b *backend.Backend, spec *backend.Spec, keepEmpty func(grant string, store draft.Store) error,
) error {
	if b.Can.ProtectNames {
		return nil
	}
	// Warnings are never deleted, so to refuse the run for their sake would be to refuse it for good.
	for _, warnings := range hiddenBy(spec.Plan, mount.WarningsKey) {
		if !isHiddenByAHole(spec.Plan, warnings) {
			spec.Plan = withoutHiding(spec.Plan, warnings.Path)
		}
	}
	for _, store := range hiddenBy(spec.Plan, mount.StoreKey) {
		if isHiddenByAHole(spec.Plan, store) {
			continue
		}
		if err := keepEmpty(store.Grant, draft.Store(store.Path)); err != nil {
			return err
		}
		if !draft.Store(store.Path).IsEmpty() {
			return fmt.Errorf("the %s backend cannot hide the drafts in %s beneath a grant; grant only the "+
				"folders beside them, or end each with `carrel discard`", b.Name, store.Path)
		}
		spec.Plan = withoutHiding(spec.Plan, store.Path)
	}
	return nil
}

// warnOfOpenWarnings says so if there are warnings that the backend had to leave within the command's reach.
func (s *Sandbox) warnOfOpenWarnings(b *backend.Backend, plan *mount.Plan) {
	if b.Can.ProtectNames {
		return
	}
	for _, warnings := range hiddenBy(plan, mount.WarningsKey) {
		if hasEntries(warnings) && isBeneathWriteGrant(plan, warnings.Path) {
			s.warn(fmt.Sprintf("the %s backend cannot hide %s beneath a write grant, so the command can read and change "+
				"other agents' warnings; point XDG_STATE_HOME elsewhere, and move them", b.Name, warnings.Path))
		}
	}
}

// isHiddenByAHole reports whether a folder is left out of the read grant above it. That is worth the harm to the grant
// only if the folder has been used. Discarded drafts leave folders behind: whoever has had some is likely to want more.
func isHiddenByAHole(plan *mount.Plan, folder mount.Guard) bool {
	return hasEntries(folder) && !isBeneathWriteGrant(plan, folder.Path)
}

func hasEntries(folder mount.Guard) bool {
	entries, _ := os.ReadDir(folder.Path)
	return len(entries) > 0 && !folder.Absent
}

func withoutHiding(plan *mount.Plan, path string) *mount.Plan {
	next := *plan
	next.Steps = slices.DeleteFunc(slices.Clone(plan.Steps), func(s mount.Step) bool {
		return s.Op == mount.Hide && s.Path == path
	})
	return &next
}

func isBeneathWriteGrant(plan *mount.Plan, path string) bool {
	return slices.ContainsFunc(plan.Steps, func(step mount.Step) bool {
		return step.Op == mount.BindWrite && fsutil.Beneath(path, step.Path)
	})
}
