package draft

import (
	"io/fs"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
	"github.com/carrel-sandbox/carrel/mount"
)

// IsHostFolder reports whether a folder that a mounted draft shows comes from the host, whole or in
// part. The kernel refuses to rename such a folder. path is relative to the draft's folder.
func IsHostFolder(d mount.Draft, path string) bool {
	upper, err := tree.OpenOwn(d.Path + "/" + FilesPath)
	if err != nil {
		return false
	}
	defer upper.Close()
	for name := range strings.SplitSeq(path, "/") {
		upper, err = upper.Dir(name)
		if err != nil {
			return true // the draft has no part of it
		}
		defer upper.Close()
		if upper.Opaque() {
			return false
		}
	}
	return exists(d.Folder+"/"+path) || exists(d.Path+"/"+MaskPath+"/"+path)
}

// OwnMode returns the mode of a draft's own file at a relative path, or ModeIrregular for anything else.
// A symlink is not followed, since it leads elsewhere inside, and has all permissions.
func OwnMode(d mount.Draft, path string) (mode fs.FileMode, own bool) {
	upper, err := tree.OpenOwn(d.Path + "/" + FilesPath)
	if err != nil {
		return 0, false
	}
	defer upper.Close()
	info, _ := upper.StatPath(path) // the kernel has the last word
	switch info.Kind {
	case tree.Absent:
		return 0, false
	case tree.File:
		return fs.FileMode(info.Mode).Perm(), true
	case tree.Link:
		return fs.ModeSymlink | fs.ModePerm, true
	}
	return fs.ModeIrregular, true
}
