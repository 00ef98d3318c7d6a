package draft

import (
	"fmt"
	"os"
	"path/filepath"
)

// Reach holds a lock on each folder above a store that a sandbox is granted, if the sandbox cannot be kept out of
// that store. It may run as long as the store is empty. The lock is not in the store, which the command could replace.
type Reach []*os.File

// Add locks one more folder, for one store. Only then may the caller rely on Store.IsEmpty.
func (r *Reach) Add(grant string, store Store) error {
	folder, err := os.Open(grant)
	if err != nil {
		return err
	}
	*r = append(*r, folder)
	return setMark(folder, store)
}

// Close comes once no process of the sandbox is left.
func (r Reach) Close() {
	for _, folder := range r {
		folder.Close()
	}
}

// checkUnreached fails if a sandbox has a Reach above the store. That matters only for the first draft, and
// anyone who can read such a folder can lock it, so no later one depends on it.
func (s Store) checkUnreached(isFirst bool) error {
	if !isFirst {
		return nil
	}
	for folder := string(s); folder != "/"; {
		folder = filepath.Dir(folder)
		if isMarked(folder, s) {
			return fmt.Errorf("a running sandbox is granted %s, and its backend cannot hide drafts there; "+
				"stop it, or point XDG_STATE_HOME elsewhere", folder)
		}
	}
	return nil
}
