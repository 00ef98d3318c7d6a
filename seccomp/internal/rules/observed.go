//go:build linux && libseccomp

package rules

import libseccomp "github.com/seccomp/libseccomp-golang"

// observed shows the supervisor the calls that name a path or an address. It lets each go on.
func observed() []rule {
	// glibc's fstat is newfstatat with this flag, and names no path.
	const emptyPath = 0x1000
	watch := rule{action: libseccomp.ActNotify}
	with := func(calls ...string) rule {
		watch.calls = calls
		return watch
	}
	return []rule{
		with("open", "openat", "creat", "execve", "execveat", "chdir", "stat", "lstat",
			"access", "faccessat", "faccessat2",
			"mkdir", "mkdirat", "unlink", "unlinkat", "rmdir", "rename", "renameat", "renameat2", "symlink",
			"symlinkat", "link", "linkat", "connect"),
		with("newfstatat").whereBits(3, emptyPath, 0),
		with("statx").whereBits(2, emptyPath, 0),
	}
}
