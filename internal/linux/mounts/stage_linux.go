package mounts

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// stage stands in for the mount API in gVisor, which has only mount(2).
//
// There, a tree that is attached nowhere is one that is mounted on the stage: a tmpfs
// that no other process can reach, and that goes away with the old root. Attaching
// a tree binds a copy of it. So a tree must be finished before it is attached.
type stage struct {
	*sys.List
	host   hostMounts
	folder sys.FD
	// spots counts the names in folder.
	spots int
	// descriptors is /proc/self/fd. It is how mount(2), which takes names, is given open files.
	descriptors    sys.FD
	source, target sys.FD
	// mask covers hidden files.
	mask sys.FD
	// err says why the calls would not enforce the plan.
	err error
}

const (
	// stagePath is a folder that every host has, and that no plan takes from the host.
	stagePath = "/proc"
	maskName  = "mask"
	// These are the numbers of source and target. Of the first three, a new init uses only 0.
	sourceName, targetName = "1", "2"
)

func newStage(list *sys.List, host hostMounts) *stage {
	s := &stage{List: list, host: host}
	cwd := sys.Int(unix.AT_FDCWD)
	s.source = s.openFolder(cwd, "/").Returns("source")
	s.target = s.openFolder(cwd, "/").Returns("target")
	s.descriptors = s.openFolder(cwd, "/proc/self/fd").Returns("descriptors")
	s.Add(unix.SYS_MOUNT, sys.Str("tmpfs"), sys.Str(stagePath), sys.Str("tmpfs"), sys.Int(0), sys.Str("mode=0700"))
	s.folder = s.openFolder(cwd, stagePath).Returns("stage")
	s.Add(unix.SYS_FCHDIR, s.descriptors)

	// gVisor ignores nodev, so a device is no mask. No command has the capability to open a file of mode 000.
	s.Add(unix.SYS_MKNODAT, s.folder, sys.Str(maskName), sys.Int(unix.S_IFREG))
	s.mask = s.clone(s.open(s.folder, maskName, NoLinks), 0)
	s.remount(s.mask, readOnly)
	// Package remount knows a mask by its having no name.
	s.Add(unix.SYS_UNLINKAT, s.folder, sys.Str(maskName))
	return s
}

func (s *stage) openName(in sys.Arg, name string, flags int) sys.Call {
	return s.Add(unix.SYS_OPENAT, in, sys.Str(name), sys.Int(flags|unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC))
}

func (s *stage) openFolder(in sys.Arg, name string) sys.Call {
	return s.openName(in, name, unix.O_DIRECTORY)
}

// open is Open without openat2: it takes one name at a time, and follows none.
func (s *stage) open(in sys.Arg, path string, how *unix.OpenHow) sys.FD {
	names := strings.Split(strings.TrimSuffix(path, "/"), "/")
	if names[0] == "" {
		names[0] = "/"
	}
	file := in
	for i, name := range names {
		flags := unix.O_DIRECTORY // which a link is not
		if i == len(names)-1 {
			flags = 0
		}
		next := s.openName(file, name, flags).Returns("file")
		if i > 0 {
			s.Close(file)
		}
		file = next
	}
	if how.Flags&unix.O_NOFOLLOW == 0 {
		s.refuseLink(file)
	}
	return file
}

// refuseLink ends the list with ELOOP if an open file is a symlink.
func (s *stage) refuseLink(file sys.FD) {
	s.Add(unix.SYS_READLINKAT, file, empty, sys.Bytes([]byte{0}), sys.Int(1)).Tolerate(unix.EINVAL, unix.ENOENT)
	s.Then(func() { s.Add(unix.SYS_OPENAT, s.descriptors, sys.Str(sourceName), sys.Int(unix.O_NOFOLLOW)) })
}

func (s *stage) newSpot() string {
	s.spots++
	return strconv.Itoa(s.spots)
}

func (s *stage) lastSpot() string { return stagePath + "/" + strconv.Itoa(s.spots) }

// bind mounts a copy of one open file on another.
func (s *stage) bind(source, target sys.FD, flags int) {
	s.Add(unix.SYS_DUP3, source, s.source, sys.Int(unix.O_CLOEXEC))
	s.Add(unix.SYS_DUP3, target, s.target, sys.Int(unix.O_CLOEXEC))
	s.Add(unix.SYS_MOUNT, sys.Str(sourceName), sys.Str(targetName), sys.Int(0), sys.Int(unix.MS_BIND|flags))
}

func (s *stage) attach(tree, folder sys.FD, name string) {
	if name == "" {
		s.bind(tree, folder, unix.MS_REC)
		return
	}
	target := s.open(folder, name, NoLinks)
	s.bind(tree, target, unix.MS_REC)
	s.Close(target)
}

// clone copies the mount at an open file, and with MS_REC those beneath it.
func (s *stage) clone(file sys.FD, flags int) sys.FD {
	spot := s.newSpot()
	// The spot must be a folder if the file is one, and else a file.
	asFolder := s.openFolder(file, ".").Tolerate(unix.ENOTDIR, unix.ENOENT).Returns("folder")
	s.Then(func() {
		s.Close(asFolder)
		s.Add(unix.SYS_MKDIRAT, s.folder, sys.Str(spot), sys.Int(0o700))
	})
	s.Add(unix.SYS_MKNODAT, s.folder, sys.Str(spot), sys.Int(unix.S_IFREG)).Tolerate(unix.EEXIST)
	target := s.openName(s.folder, spot, 0).Returns("spot")
	s.bind(file, target, flags)
	s.Close(target)
	return s.openName(s.folder, spot, 0).Returns("tree")
}

// copyDevice makes a second file for a device, so that root cannot change the mode of the host's.
func (s *stage) copyDevice(path string) sys.FD {
	var host unix.Stat_t
	if unix.Stat(path, &host) != nil {
		return s.open(sys.Int(unix.AT_FDCWD), path, NoLinks) // this fails too, and says why
	}
	name := s.newSpot()
	s.Add(unix.SYS_MKNODAT, s.folder, sys.Str(name), sys.Int(unix.S_IFCHR), sys.Int(uint(host.Rdev)))
	s.Add(unix.SYS_FCHMODAT, s.folder, sys.Str(name), sys.Int(0o666))
	return s.openName(s.folder, name, 0).Returns("device")
}

// remount relies on the attributes having the values of the flags of mount(2).
func (s *stage) remount(tree sys.FD, attributes uint64) {
	s.Add(unix.SYS_DUP3, tree, s.target, sys.Int(unix.O_CLOEXEC))
	s.Add(unix.SYS_MOUNT, sys.Int(0), sys.Str(targetName), sys.Int(0), sys.Int(int(unix.MS_REMOUNT|unix.MS_BIND|attributes)))
}

func (s *stage) newFilesystem(kind string, attributes int, options []string) sys.FD {
	var data []string
	for ; len(options) > 0; options = options[2:] {
		if options[0] != "nr_inodes" { // gVisor has no such bound
			data = append(data, strings.TrimSuffix(options[0]+"="+options[1], "="))
		}
	}
	spot := s.newSpot()
	s.Add(unix.SYS_MKDIRAT, s.folder, sys.Str(spot), sys.Int(0o700))
	s.Add(unix.SYS_MOUNT, sys.Str(kind), sys.Str(s.lastSpot()), sys.Str(kind), sys.Int(attributes), sys.Str(strings.Join(data, ",")))
	return s.openName(s.folder, spot, 0).Returns(kind)
}
