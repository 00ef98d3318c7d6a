package mounts

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// hostMounts are the mounts that this process can see. Only gVisor, which cannot restrict a whole tree, needs them.
type hostMounts []hostMount

type hostMount struct {
	id, parent string
	path       string
	// attributes are those that a read-only copy must keep.
	attributes uint64
	// obeysReadOnly is false where gVisor lets a file be truncated, or its attributes be changed, through a
	// read-only mount: in a tmpfs, and in a folder from outside gVisor unless that is read-only out there.
	obeysReadOnly bool
}

func readHostMounts() (hostMounts, error) {
	text, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, fmt.Errorf("cannot list the mounts: %w", err)
	}
	return parseMounts(string(text)), nil
}

func parseMounts(mountinfo string) (table hostMounts) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(mountinfo) {
		const point, options = 4, 5
		fields := strings.Split(line, " ")
		if len(fields) <= options {
			continue
		}
		m := hostMount{id: fields[0], parent: fields[1], path: unescape.Replace(fields[point])}
		if slices.Contains(strings.Split(fields[options], ","), "noexec") {
			m.attributes = unix.MOUNT_ATTR_NOEXEC
		}
		_, rest, _ := strings.Cut(line, " - ")
		switch kind, _, _ := strings.Cut(rest, " "); kind {
		case "overlay", "erofs", "sysfs", "cgroup", "cgroup2":
			m.obeysReadOnly = true
		case "9p":
			m.obeysReadOnly = strings.HasPrefix(fields[options], "ro")
		}
		table = append(table, m)
	}
	return slices.DeleteFunc(slices.Clone(table), func(m hostMount) bool { return table.isCovered(m) || table.isTopped(m) })
}

// isTopped reports whether another mount is at m's own root.
func (h hostMounts) isTopped(m hostMount) bool {
	return slices.ContainsFunc(h, func(top hostMount) bool { return top.parent == m.id && top.id != m.id && top.path == m.path })
}

// isCovered reports whether m is out of reach, because a folder above it has been mounted on.
func (h hostMounts) isCovered(m hostMount) bool {
	return slices.ContainsFunc(h, func(other hostMount) bool {
		if other.id == other.parent { // the first mount of all
			return false
		}
		if other.id == m.parent {
			return h.isCovered(other)
		}
		return other.parent == m.parent && fsutil.Beneath(m.path, other.path)
	})
}

// at returns the mount that a path lies in.
func (h hostMounts) at(path string) hostMount {
	var found hostMount
	for _, m := range h {
		if fsutil.Within(path, m.path) && len(m.path) > len(found.path) {
			found = m
		}
	}
	return found
}

// beneath returns each mount before those in it.
func (h hostMounts) beneath(path string) hostMounts {
	inner := slices.DeleteFunc(slices.Clone(h), func(m hostMount) bool { return !fsutil.Beneath(m.path, path) })
	slices.SortFunc(inner, func(a, b hostMount) int { return strings.Compare(a.path, b.path) })
	return inner
}
