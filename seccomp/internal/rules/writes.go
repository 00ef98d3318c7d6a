//go:build linux && libseccomp

package rules

import (
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// writes sends the supervisor the calls that create, change, rename or remove a path. It makes some of them
// in a git folder, and lets the rest continue. Mounts are the wall, so nothing depends on this list being whole.
func writes() []rule {
	rules := append(metadataWrites(),
		trap("mkdir", "mkdirat", "unlink", "unlinkat", "rmdir", "rename", "renameat", "renameat2"),
		trap("symlink", "symlinkat", "link", "linkat"),
		// Editors ask this before they offer to save.
		trap("access").whereBits(1, unix.W_OK, unix.W_OK),
		trap("faccessat", "faccessat2").whereBits(2, unix.W_OK, unix.W_OK),
	)
	// A trapped call costs more than creating a small file. tar creates each file with
	// O_NONBLOCK and O_EXCL, and no tool that works in a git folder uses both.
	for _, flag := range []uint64{unix.O_WRONLY, unix.O_RDWR, unix.O_CREAT} {
		for _, without := range []uint64{unix.O_NONBLOCK, unix.O_EXCL} {
			rules = append(rules,
				trap("open").whereBits(1, flag|without, flag),
				trap("openat").whereBits(2, flag|without, flag))
		}
	}
	return rules
}

// metadataWrites are the calls of writes that observed does not have.
func metadataWrites() []rule {
	return []rule{
		trap("chmod", "fchmodat", "fchmodat2"),
		// With a null path it acts on a descriptor.
		trap("utimensat").where(1, libseccomp.CompareNotEqual, 0),
	}
}

// unixConnections lets the supervisor name the key for a Unix socket that is hidden. A filter cannot read the address,
// so it goes by the length, and leaves those of IPv4 and IPv6 alone.
func unixConnections() []rule {
	rules := []rule{
		trap("connect").where(2, libseccomp.CompareLess, unix.SizeofSockaddrInet4),
		trap("connect").where(2, libseccomp.CompareGreater, unix.SizeofSockaddrInet6),
	}
	for size := uint64(unix.SizeofSockaddrInet4 + 1); size < unix.SizeofSockaddrInet6; size++ {
		rules = append(rules, trap("connect").where(2, libseccomp.CompareEqual, size))
	}
	return rules
}
