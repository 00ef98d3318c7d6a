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

// Under cgroup v2, only the root may both hold processes and limit its children.
// Anywhere else the supervisor steps aside into a leaf, which has no limits,
// until its last sandbox is gone. A launcher may have put it in one already.
const (
	ownLeaf       = "supervisor.carrel"
	launchersLeaf = "launcher.carrel"
)

// moving guards the one thing that sandboxes must share: which cgroup this process is in.
var moving sync.Mutex

// home returns the cgroup that was given to a process that is in own.
func home(own folder) folder {
	if name := filepath.Base(string(own)); name == ownLeaf || name == launchersLeaf {
		return own.parent()
	}
	return own
}

func makeDirectly(mounts string, keys []Key, target Target) (_ *cgroup, err error) {
	moving.Lock()
	defer moving.Unlock()
	own := locate(mounts, contents("/proc/self/cgroup"), unified)
	parent := home(own)
	if err := unix.Access(string(parent.child("cgroup.subtree_control")), unix.W_OK); err != nil {
		return nil, fmt.Errorf("%s is not delegated: %w", parent, err)
	}
	sweep(parent)
	defer func() {
		if err != nil {
			stepBack(parent)
		}
	}()
	if isRoot := own.read("cgroup.type") == ""; own == parent && !isRoot && len(own.offers(keys)) > 0 {
		if own = parent.child(ownLeaf); !allOurs(parent) {
			return nil, fmt.Errorf("carrel is not alone in %s", parent)
		}
		if err := moveAll(parent, own); err != nil {
			return nil, err
		}
	}
	group := &cgroup{by: CgroupV2, outside: own, giveBack: func() {
		moving.Lock()
		defer moving.Unlock()
		stepBack(parent)
	}}
	if group.keys, err = parent.enable(keys); err != nil {
		return nil, err
	}
	return group, group.create(parent, target)
}

// stepBack leaves parent as it was found, if no sandbox needs it. What fails here
// leaves a leaf that works as well, and that goes when parent does.
func stepBack(parent folder) {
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

// allOurs reports whether a cgroup holds only this process and its descendants.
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

// moveAll goes round again for what was forked meanwhile.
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
