package linux

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/seccomp"
)

// This file has the steps that differ in gVisor, and what stands in for the calls that it lacks.

func (b *builder) mountRootInGVisor() { b.fail(mounts.BuildInGVisor(b.List, b.Plan, b.Proc)) }
func (b *builder) filterForGVisor()   { b.installFilter(seccomp.GVisor, 0) }

// newTerminal returns a new terminal's master, and the path of its other end. gVisor cannot open that by the
// master. The path is safe, since no process can change /dev, and gVisor never gives a number out twice.
func (s *Sandbox) newTerminal() (master *os.File, path string, err error) {
	master, err = s.open("/dev/pts/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, "", fmt.Errorf("cannot open a terminal: %w", err)
	}
	err = fsutil.WithFD(master, func(fd int) error {
		number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		path = fmt.Sprint("/dev/pts/", number)
		return cmp.Or(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	})
	if err != nil {
		master.Close()
		return nil, "", fmt.Errorf("cannot open a terminal: %w", err)
	}
	return master, path, nil
}

// openTerminalByPath is openTerminal for one from newTerminal.
func (b *builder) openTerminalByPath() {
	b.To("open a terminal", "")
	b.Close(sys.Terminal)
	b.open(b.terminalPath, unix.O_RDWR|unix.O_NOCTTY).Into(sys.Terminal)
	b.Add(unix.SYS_IOCTL, sys.Terminal, sys.Int(unix.TIOCSCTTY), sys.Int(0))
}

// openWithoutMagicLinks is openInside without openat2. The supervisor reads
// the links on the way, so that init can open a path without following any.
func (s *Sandbox) openWithoutMagicLinks(list *sys.List, name string, flags int, mode uint32) (sys.FD, error) {
	const exclusive = unix.O_CREAT | unix.O_EXCL
	followLast := flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive
	names, err := s.resolve(name, followLast)
	if err != nil {
		return sys.FD{}, err
	}
	last := "."
	if len(names) > 0 {
		names, last = names[:len(names)-1], names[len(names)-1]
	}
	const asFolder = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	folder := list.Add(unix.SYS_OPENAT, sys.Int(unix.AT_FDCWD), sys.Str("/"), sys.Int(asFolder)).Returns("folder")
	for _, name := range names {
		inner := list.Add(unix.SYS_OPENAT, folder, sys.Str(name), sys.Int(asFolder)).Returns("folder")
		list.Close(folder)
		folder = inner
	}
	flags |= unix.O_NOFOLLOW | unix.O_CLOEXEC
	return list.Add(unix.SYS_OPENAT, folder, sys.Str(last), sys.Int(flags), sys.Int(mode)).Returns("file"), nil
}

// resolve returns the names that lead from the sandbox's root to a path, none of which is a link now.
func (s *Sandbox) resolve(path string, followLast bool) (names []string, err error) {
	const maxLinks = 40
	links := 0
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		name := rest[0]
		rest = rest[1:]
		switch name {
		case "", ".":
			continue
		case "..":
			names = names[:max(0, len(names)-1)]
			continue
		}
		names = append(names, name)
		if len(rest) == 0 && !followLast {
			break
		}
		target, err := s.readLink("/" + strings.Join(names, "/"))
		if err != nil {
			continue // it is no link, or else init will meet the same error
		}
		links++
		if links > maxLinks || names[0] == "proc" {
			return nil, unix.ELOOP
		}
		names = names[:len(names)-1]
		if strings.HasPrefix(target, "/") {
			names = nil
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return names, nil
}

// readLink follows no link on the way, which could lead out of the sandbox.
func (s *Sandbox) readLink(path string) (string, error) {
	file, err := s.Mounts.Open(path, mounts.LastLink)
	if err != nil {
		return "", err
	}
	defer unix.Close(file)
	return fsutil.ReadlinkAt(file, "")
}
