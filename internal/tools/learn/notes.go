// Package learn writes the profile that a trusted command needs, from what it
// did while nearly everything was granted.
package learn

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/carrel-sandbox/carrel/sandbox"
)

// maxNotes bounds the different paths and hosts that are kept.
const maxNotes = 500_000

// Notes gathers a command's accesses. It is safe for many goroutines.
type Notes struct {
	mutex sync.Mutex
	// read holds paths as they were spelled, and written their canonical form.
	read, written, hosts, programs map[string]bool
	// made are the paths that did not exist before the command wrote them.
	made map[string]bool
}

// NewNotes returns empty notes.
func NewNotes() *Notes {
	return &Notes{
		read:     map[string]bool{},
		written:  map[string]bool{},
		hosts:    map[string]bool{},
		programs: map[string]bool{},
		made:     map[string]bool{},
	}
}

// Add must be called before the access takes effect.
func (n *Notes) Add(access sandbox.Access) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if len(n.read)+len(n.written)+len(n.hosts)+len(n.made) > maxNotes {
		return
	}
	if access.Act == "connect" {
		n.hosts[access.Target] = true
		return
	}
	path := filepath.Clean(access.Target)
	info, err := os.Stat(path)
	switch {
	case n.isMade(path):
	case access.Act == "remove":
		if err == nil {
			n.written[canonical(filepath.Dir(path))] = true
		}
	case access.Act == "write" && err == nil:
		n.written[canonical(path)] = true
	case access.Act == "write" || access.Act == "create":
		if _, parentErr := os.Stat(filepath.Dir(path)); err != nil && parentErr == nil {
			n.made[path] = true
			n.made[canonical(path)] = true
		}
	// Programs look at many folders that they never use.
	case err != nil, access.Act == "look" && info.IsDir():
	default:
		n.read[path] = true
		if access.Act == "execute" {
			n.programs[filepath.Base(path)] = true
		}
	}
}

func (n *Notes) isMade(path string) bool {
	for ; path != "/" && path != "."; path = filepath.Dir(path) {
		if n.made[path] {
			return true
		}
	}
	return false
}

// canonical resolves symlinks, also in a path whose last component does not exist.
func canonical(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(folder, filepath.Base(path))
	}
	return path
}
