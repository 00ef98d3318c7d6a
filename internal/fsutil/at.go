package fsutil

import "golang.org/x/sys/unix"

// LstatAt describes a name in an open folder. It also returns the target, if that is a symlink.
func LstatAt(folder int, name string) (stat unix.Stat_t, target string, err error) {
	err = unix.Fstatat(folder, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil && stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		target, err = ReadlinkAt(folder, name)
	}
	return stat, target, err
}

// ReadlinkAt returns the target of a symlink in an open folder.
func ReadlinkAt(folder int, name string) (string, error) {
	target := make([]byte, unix.PathMax)
	size, err := unix.Readlinkat(folder, name, target)
	return string(target[:max(size, 0)]), err
}
