package seatbelt

import (
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// This file implements backend.Files. The sandbox has the host's file tree, so the supervisor
// makes each call itself: it resolves the path, asks the rules that the profile was generated
// from, and then walks the resolved path without following any link.

// allowed returns the canonical form of a path, if a command may use it.
func (s *sandbox) allowed(name string, write bool) (string, error) {
	verdict := s.spec.Paths.Read(name)
	if write {
		verdict = s.spec.Paths.Write(name)
	}
	for _, own := range []string{s.spec.Scratch.Home(), s.spec.Scratch.Temporary(), s.spec.Plan.HomeSource} {
		if own != "" && fsutil.Within(verdict.Path, own) {
			return verdict.Path, nil
		}
	}
	if !verdict.Allowed {
		return "", unix.EPERM
	}
	return verdict.Path, nil
}

// at makes a call on the last element of a path. Unless follow is set, that may be a symlink.
func (s *sandbox) at(operation, name string, write, follow bool, call func(folder int, base string) error) error {
	canonical, err := s.resolve(name, write, follow)
	if err == nil {
		err = fsutil.InParentNoFollow(canonical, call)
	}
	if err != nil {
		return &fs.PathError{Op: operation, Path: name, Err: err}
	}
	return nil
}

func (s *sandbox) resolve(name string, write, follow bool) (string, error) {
	if info, err := os.Lstat(name); follow || err != nil || info.Mode().Type() != fs.ModeSymlink {
		return s.allowed(name, write)
	}
	// The link itself is meant. Its folder must allow the call, and no rule may deny the link by name.
	folder, err := s.allowed(path.Dir(name), write)
	if err == nil && write && s.spec.Paths.Write(name).Protected != "" {
		err = unix.EPERM
	}
	return path.Join(folder, path.Base(name)), err
}

func (s *sandbox) Open(name string, flags int, mode uint32) (file *os.File, err error) {
	write := flags&(unix.O_WRONLY|unix.O_RDWR|unix.O_CREAT|unix.O_TRUNC) != 0
	err = s.at("open", name, write, flags&unix.O_NOFOLLOW == 0, func(folder int, base string) error {
		fd, err := unix.Openat(folder, base, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
		if err == nil {
			file = os.NewFile(uintptr(fd), name)
		}
		return err
	})
	return file, err
}

func (s *sandbox) Lstat(name string) (stat unix.Stat_t, target string, err error) {
	err = s.at("stat", name, false, false, func(folder int, base string) (err error) {
		stat, target, err = fsutil.LstatAt(folder, base)
		return err
	})
	return stat, target, err
}

func (s *sandbox) Mkdir(name string, mode uint32) error {
	return s.at("mkdir", name, true, false, func(folder int, base string) error {
		return unix.Mkdirat(folder, base, mode)
	})
}

func (s *sandbox) Symlink(target, name string) error {
	return s.at("symlink", name, true, false, func(folder int, base string) error {
		return unix.Symlinkat(target, folder, base)
	})
}

func (s *sandbox) Remove(name string, isFolder bool) error {
	flags := 0
	if isFolder {
		flags = unix.AT_REMOVEDIR
	}
	return s.at("remove", name, true, false, func(folder int, base string) error {
		return unix.Unlinkat(folder, base, flags)
	})
}
