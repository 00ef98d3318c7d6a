//go:build linux && libseccomp

package rules

import (
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// onlyCopiedMounts leaves only the flags under which a new mount namespace is a
// whole copy. Newer kernels can start one empty, and in that no denied path would be pinned.
func onlyCopiedMounts() (rules []rule) {
	only := func(call string, arg uint, known uint64) {
		for bit := range 32 {
			if flag := uint64(1) << bit; known&flag == 0 {
				rules = append(rules, refuse(unix.EINVAL, call).whereBits(arg, flag, flag))
			}
		}
	}
	only("unshare", 0, unix.CLONE_THREAD|unix.CLONE_FS|unix.CLONE_SIGHAND|unix.CLONE_VM|unix.CLONE_FILES|
		unix.CLONE_SYSVSEM|unix.CLONE_NEWTIME|unix.CLONE_NEWUSER|unix.CLONE_NEWNS|unix.CLONE_NEWPID|
		unix.CLONE_NEWNET|unix.CLONE_NEWIPC|unix.CLONE_NEWUTS|unix.CLONE_NEWCGROUP)
	only("open_tree", 2, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE|
		unix.AT_NO_AUTOMOUNT|unix.AT_SYMLINK_NOFOLLOW)
	only("fsmount", 1, unix.FSMOUNT_CLOEXEC)
	return rules
}

// cgroupNamespaces matches the making of one. Its owner can mount the cgroup
// that it is in, and then lift the limits there or kill its neighbours.
func cgroupNamespaces(action libseccomp.ScmpAction) []rule {
	return []rule{rule{action: action, calls: []string{"clone", "unshare"}}.
		whereBits(0, unix.CLONE_NEWCGROUP, unix.CLONE_NEWCGROUP)}
}

// narrowed are the calls that the supervisor restarts with other flags (see package nested): those that
// make a cgroup namespace, and the writable mounting of a new file system, which may be a /proc.
func narrowed() []rule {
	return append(cgroupNamespaces(libseccomp.ActNotify), noOtherListener(),
		trap("mount").whereBits(3, unix.MS_RDONLY|unix.MS_REMOUNT|unix.MS_BIND|unix.MS_MOVE, 0))
}
