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

// This file is about a sandbox that is granted a folder above a store of drafts. It must not get at any draft, even
// one that is made after its start.

// storesIn returns the guards of the stores of drafts that lie in a plan's grants.
func storesIn(plan *mount.Plan) (stores []mount.Guard) {
	for _, guard := range plan.Guards {
		if guard.Origin.Key == mount.StoreKey && guard.Op == mount.Hide {
			stores = append(stores, guard)
		}
	}
	return stores
}

// createStores makes the stores that a plan lacks, and reports whether it must be made anew. A folder
// that appears later is hidden only after a moment, in which the command can open it for good.
func createStores(b *backend.Backend, plan *mount.Plan) (created bool) {
	if !b.Can.Mount {
		return false
	}
	for _, store := range storesIn(plan) {
		// Where this fails, no draft can be made either.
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
	for _, store := range storesIn(spec.Plan) {
		// Discarded drafts leave folders behind. Whoever has had some is likely to want more.
		entries, _ := os.ReadDir(store.Path)
		if len(entries) > 0 && !store.Absent && !isBeneathWriteGrant(spec.Plan, store.Path) {
			continue
		}
		if err := keepEmpty(store.Grant, draft.Store(store.Path)); err != nil {
			return err
		}
		if !draft.Store(store.Path).IsEmpty() {
			return fmt.Errorf("the %s backend cannot hide the drafts in %s beneath a grant; grant only the "+
				"folders beside them, or end each with `carrel discard`", b.Name, store.Path)
		}
		plan := *spec.Plan
		plan.Steps = slices.DeleteFunc(slices.Clone(plan.Steps), func(s mount.Step) bool {
			return s.Op == mount.Hide && s.Path == store.Path
		})
		spec.Plan = &plan
	}
	return nil
}

func isBeneathWriteGrant(plan *mount.Plan, path string) bool {
	return slices.ContainsFunc(plan.Steps, func(step mount.Step) bool {
		return step.Op == mount.BindWrite && fsutil.Beneath(path, step.Path)
	})
}
