package limits

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Under cgroup v2, only the root may both have processes and limit its children.
// Anywhere else the supervisor moves into a leaf, which has no limits, until its
// last sandbox is gone. A launcher may have put it in one already.
const (
	ownLeaf       = "supervisor.carrel"
	launchersLeaf = "launcher.carrel"
)

// moving guards the one thing that sandboxes must share: which cgroup this process is in.
var moving sync.Mutex

// delegatedRoot returns the cgroup that was delegated to a process that is in own.
func delegatedRoot(own folder) folder {
	if name := filepath.Base(string(own)); name == ownLeaf || name == launchersLeaf {
		return own.parent()
	}
	return own
}

// makeDirectly makes a cgroup v2 below the one that was delegated to this process, without asking systemd.
func makeDirectly(mounts string, keys []Key, target Target) (_ *cgroup, err error) {
	moving.Lock()
	defer moving.Unlock()
	own := locate(mounts, contents("/proc/self/cgroup"), unified)
	parent := delegatedRoot(own)
	// Moving a process takes the right to write cgroup.procs in the common ancestor.
	for _, file := range []string{"cgroup.subtree_control", "cgroup.procs"} {
		if err := unix.Access(string(parent.child(file)), unix.W_OK); err != nil {
			return nil, fmt.Errorf("%s is not delegated: %w", parent, err)
		}
	}
	removeStale(parent)
	defer func() {
		if err != nil {
			leaveLeaf(parent)
		}
	}()
	isRoot := own.read("cgroup.type") == ""
	if own == parent && !isRoot && len(own.offers(keys)) > 0 {
		if !allOurs(parent) {
			return nil, fmt.Errorf("carrel is not alone in %s", parent)
		}
		if err := moveAll(parent, parent.child(ownLeaf)); err != nil {
			return nil, err
		}
	}
	group := &cgroup{by: CgroupV2}
	group.release = func() {
		moving.Lock()
		defer moving.Unlock()
		leaveLeaf(parent)
	}
	group.keys, err = parent.enable(keys)
	if err != nil {
		return nil, err
	}
	return group, group.create(parent, target)
}

// leaveLeaf restores parent to how it was found, if no sandbox needs it. If that fails,
// the leaf stays. It does no harm, and is removed with parent.
func leaveLeaf(parent folder) {
	leaf := parent.child(ownLeaf)
	if parent.hasGroups() || !slices.Contains(leaf.members(), os.Getpid()) || !allOurs(leaf) {
		return
	}
	for name := range strings.FieldsSeq(parent.read("cgroup.subtree_control")) {
		_ = parent.write("cgroup.subtree_control", "-"+name)
	}
	if moveAll(leaf, parent) == nil {
		_ = unix.Rmdir(string(leaf))
	}
}

// allOurs reports whether a cgroup has only this process and its descendants.
func allOurs(f folder) bool {
	return !slices.ContainsFunc(strings.Fields(f.read("cgroup.procs")), func(word string) bool {
		pid := process(field(word, ""))
		for pid > 0 && int(pid) != os.Getpid() {
			status := pid.read("status")
			if status == "" {
				return false // it has ended
			}
			pid = process(field(status, "PPid:"))
		}
		return pid == 0
	})
}

// moveAll moves every process of a cgroup, and repeats for those that were forked meanwhile.
func moveAll(from, to folder) error {
	const rounds = 100
	if err := ignore(to.make(), os.ErrExist); err != nil {
		return err
	}
	for range rounds {
		members := from.members()
		if len(members) == 0 {
			return nil
		}
		for _, pid := range members {
			if err := ignore(to.admit(pid), unix.ESRCH); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("%s does not empty", from)
}
