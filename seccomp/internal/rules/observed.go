//go:build linux && libseccomp

package rules

// observed shows the supervisor the calls that name a path or an address. It lets each go on.
func observed() []rule {
	return append(lookups(), trap("creat", "execve", "execveat", "chdir", "access", "faccessat", "faccessat2",
		"mkdir", "mkdirat", "unlink", "unlinkat", "rmdir", "rename", "renameat", "renameat2", "symlink",
		"symlinkat", "link", "linkat", "connect"))
}

// lookups are the calls that open a path or ask for its metadata.
func lookups() []rule {
	// glibc's fstat is newfstatat with this flag, and names no path.
	const emptyPath = 0x1000
	return []rule{
		trap("open", "openat", "stat", "lstat"),
		trap("newfstatat").whereBits(3, emptyPath, 0),
		trap("statx").whereBits(2, emptyPath, 0),
	}
}
