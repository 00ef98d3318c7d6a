package files

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// openHost opens the host's side of a copy. That is often in the agent's workspace,
// where `out` may have become a symlink to ~/.ssh, or may become one just now.
func (c Copier) openHost(path string) (*os.File, error) {
	const flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	// These name this process's own descriptors.
	if clean := filepath.Clean(path); clean == "/dev/stdin" || filepath.Dir(clean) == "/dev/fd" {
		return os.OpenFile(clean, flags, 0)
	}
	workdir, err := unix.Getwd()
	if err != nil && !filepath.IsAbs(path) {
		return nil, err
	}
	absolute := path
	if !filepath.IsAbs(path) {
		absolute = workdir + "/" + path
	}
	canonical, err := c.Outside(absolute)
	if err != nil {
		return nil, err
	}
	var fd int
	err = fsutil.InParentNoFollow(canonical, func(folder int, base string) (err error) {
		fd, err = unix.Openat(folder, base, flags|unix.O_NOFOLLOW, 0)
		return err
	})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// openHostRoot is openHost for a folder to copy to. No Root can be made from a descriptor, so the two are compared.
func (c Copier) openHostRoot(path string) (*os.Root, error) {
	folder, err := c.openHost(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	checked, checkedErr := folder.Stat()
	opened, openedErr := root.Stat(".")
	if checkedErr != nil || openedErr != nil || !os.SameFile(checked, opened) {
		root.Close()
		return nil, fmt.Errorf("%s was replaced just now", path)
	}
	return root, nil
}
