package mounts

import (
	"path"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// Replace mounts one path of the sandbox read-only on another, in place of any mount that is there.
// Both must lie in a read-only mount, so that the command gains nothing in the moment between.
func (l Live) Replace(source, target string) error {
	e := l.Edit()
	tree := e.clone(e.open(source), readOnly)
	e.Add(unix.SYS_FCHDIR, e.open(path.Dir(target)))
	unmount := e.Add(unix.SYS_UMOUNT2, sys.Str(path.Base(target)), sys.Int(unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW))
	// Either nothing is mounted there, or an inner namespace has locked the mount.
	unmount.Tolerate(unix.EINVAL)
	e.attach(tree, e.open(target), "")
	return e.RunInChild()
}
