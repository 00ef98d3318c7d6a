package limits

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// unified stands for cgroup v2 where a controller's name stands for its v1 hierarchy.
const unified = ""

// makeGroups returns the cgroups that could be made, and why another could not.
func makeGroups(wanted []Key, target Target) (groups []*cgroup, whyNot error) {
	mounts := contents("/proc/self/mountinfo")
	memberships := contents("/proc/self/cgroup")
	var inV2 []Key
	for _, key := range []Key{Memory, Processes, CPUs} {
		parent := locate(mounts, memberships, controller(key))
		if parent != "" {
			removeStale(parent)
		}
		if !slices.Contains(wanted, key) {
			continue
		}
		if parent == "" {
			inV2 = append(inV2, key)
			continue
		}
		// Two controllers can share a hierarchy.
		if i := slices.IndexFunc(groups, func(g *cgroup) bool { return g.limited.parent() == parent }); i >= 0 {
			groups[i].keys = append(groups[i].keys, key)
			continue
		}
		group := &cgroup{by: CgroupV1, keys: []Key{key}}
		if err := group.create(parent, target); err != nil {
			whyNot = fmt.Errorf("none can be made in %s: %w", parent, errors.Unwrap(err))
			continue
		}
		groups = append(groups, group)
	}
	if len(inV2) == 0 {
		return groups, whyNot
	}
	group, err := makeUnified(mounts, inV2, target)
	if err != nil {
		return groups, err
	}
	return append(groups, group), whyNot
}

func makeUnified(mounts string, keys []Key, target Target) (*cgroup, error) {
	own := locate(mounts, contents("/proc/self/cgroup"), unified)
	if own == "" {
		return nil, errors.New("none is mounted in " + Root)
	}
	// systemd undoes what others do in cgroups that it has not delegated.
	if !hasSystemd() || isDelegated(delegatedRoot(own)) {
		group, err := makeDirectly(mounts, keys, target)
		if err == nil || !hasSystemd() {
			return group, err
		}
	}
	return makeInScope(mounts, keys, target)
}

// locate returns a process's cgroup in one hierarchy, given its /proc/PID/cgroup, or "".
func locate(mountinfo, memberships, controller string) folder {
	has := func(list string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	var path string
	for line := range strings.Lines(memberships) {
		if parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(parts) == 3 && has(parts[1]) {
			path = parts[2]
		}
	}
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		mount, filesystem := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(filesystem) < 3 || !fsutil.Within(mount[4], Root) {
			continue
		}
		isV2 := filesystem[0] == "cgroup2" && controller == unified
		isV1 := filesystem[0] == "cgroup" && has(filesystem[2])
		if !isV1 && !isV2 {
			continue
		}
		// A container's mount can start partway down. A path with ".." is outside this cgroup namespace.
		below, err := filepath.Rel(mount[3], path)
		if err == nil && filepath.IsLocal(below) && !fsutil.Within(path, "/..") {
			return folder(filepath.Join(mount[4], below))
		}
	}
	return ""
}

// enable turns on, for f's children, those of the keys' controllers that f has. It returns those keys.
func (f folder) enable(keys []Key) ([]Key, error) {
	keys = f.offers(keys)
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s lacks the controller", f)
	}
	var change string
	for _, key := range keys {
		change += "+" + controller(key) + " "
	}
	return keys, f.write("cgroup.subtree_control", change)
}

func (f folder) offers(keys []Key) []Key {
	offered := strings.Fields(f.read("cgroup.controllers"))
	isMissing := func(key Key) bool { return !slices.Contains(offered, controller(key)) }
	return slices.DeleteFunc(slices.Clone(keys), isMissing)
}
