package mounts

import (
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// This file makes the host's files read-only in gVisor, where the flag alone is not always enough.

// cloneReadOnly copies the host's open file, which is at a path, and each of the host's mounts beneath it.
// A remount replaces all flags, and gVisor locks none. So the host's must be given again.
func (s *stage) cloneReadOnly(file sys.FD, at string, attributes uint64) sys.FD {
	holder := s.host.at(at)
	tree := s.cloneOne(file, at, holder, attributes)
	for _, m := range s.host.beneath(at) {
		source := s.open(file, relative(at, m.path), LastLink)
		inner := s.cloneOne(source, m.path, m, attributes)
		// This covers any copy that came with the tree, which would be writable.
		target := s.open(tree, relative(at, m.path), LastLink)
		s.attach(inner, target, "")
		for _, fd := range []sys.FD{source, inner, target} {
			s.Close(fd)
		}
	}
	return tree
}

// cloneOne restricts only the mount that the file lies in.
func (s *stage) cloneOne(file sys.FD, at string, in hostMount, attributes uint64) sys.FD {
	var tree sys.FD
	switch info, err := os.Lstat(at); {
	case in.obeysReadOnly:
		tree = s.clone(file, unix.MS_REC)
	case err == nil && info.IsDir():
		tree = s.overlayOf(file)
	case at == in.path:
		s.err = fmt.Errorf("cannot make %s read-only, since gVisor does not enforce that for a file that is mounted "+
			"by itself; mount it read-only in the container, or mount its folder", at)
		return file
	default:
		tree = s.fileInOverlay(at)
	}
	s.remount(tree, attributes|in.attributes)
	return tree
}

// overlayOf shows a folder through an overlay that has no layer to write to.
func (s *stage) overlayOf(folder sys.FD) sys.FD {
	s.Close(s.clone(folder, unix.MS_REC))
	lower := s.lastSpot()
	// Such an overlay takes two layers at least.
	s.Add(unix.SYS_MKDIRAT, s.folder, sys.Str(s.newSpot()), sys.Int(0o700))
	return s.newFilesystem("overlay", readOnly, []string{"lowerdir", lower + ":" + s.lastSpot()})
}

func (s *stage) fileInOverlay(at string) sys.FD {
	folder := s.open(sys.Int(unix.AT_FDCWD), path.Dir(at), NoLinks)
	overlay := s.overlayOf(folder)
	file := s.open(overlay, path.Base(at), LastLink)
	tree := s.clone(file, 0)
	for _, fd := range []sys.FD{folder, overlay, file} {
		s.Close(fd)
	}
	return tree
}
