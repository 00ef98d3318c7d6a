package linux

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

// This file has the steps that turn a fork into the command.

// enterWorkingDirectory is safe from a planted link into /proc/self/fd: no descriptor here is a folder.
func (b *builder) enterWorkingDirectory() {
	b.To("enter the working directory", b.command.Dir)
	b.Add(unix.SYS_CHDIR, sys.Str(b.command.Dir))
}

// gatherFiles copies each descriptor that is still needed to above the numbers
// that the command gets, so that placeFiles overwrites none of them.
func (b *builder) gatherFiles() {
	above := 0
	for _, file := range b.command.Files {
		above = max(above, file.Number+1)
	}
	b.To("gather the command's descriptors", "")
	b.duplicate(sys.Supervisor, above).Into(sys.Supervisor)
	for _, file := range b.command.Files {
		var source sys.FD
		switch file.Source {
		case backend.FromHost:
			source = b.Pass(fmt.Sprint("descriptor ", file.Number), file.HostFD)
		case backend.Terminal:
			source = sys.Terminal
		case backend.Null:
			source = b.open(os.DevNull, unix.O_RDWR|unix.O_NOCTTY).Returns("null")
		}
		b.files = append(b.files, b.duplicate(source, above).Returns(fmt.Sprint("copy ", file.Number)))
	}
}

// placeFiles makes the only descriptors that stay open across the exec.
func (b *builder) placeFiles() {
	for i, file := range b.command.Files {
		b.To("pass on descriptor", strconv.Itoa(file.Number))
		b.Add(unix.SYS_DUP3, b.files[i], sys.Int(file.Number), sys.Int(0))
	}
}

func (b *builder) restoreCallersSettings() {
	b.To("restore the caller's limits and signals", "")
	if limit := b.Host.OpenFiles; limit != nil {
		b.Add(unix.SYS_PRLIMIT64, sys.Int(0), sys.Int(unix.RLIMIT_NOFILE), sys.Ptr(*limit), sys.Int(0))
	}
	b.setAction(unix.SIGCHLD, defaultAction)
	for _, signal := range b.command.Ignored {
		b.setAction(signal, ignoreAction)
	}
	b.Add(unix.SYS_RT_SIGPROCMASK, sys.Int(unix.SIG_SETMASK), sys.Ptr(uint64(0)), sys.Int(0), sys.Int(child.SigsetSize))
}

func (b *builder) execute() {
	c := b.command
	b.To("execute", c.Program)
	b.Add(unix.SYS_EXECVE, sys.Str(c.Program), sys.Strings(c.Args), sys.Strings(c.Env)).Tolerate(unix.ENOEXEC)
	// As execvp does for a script with no #! line.
	shellArgs := append([]string{"/bin/sh", c.Program}, c.Args[1:]...)
	b.Add(unix.SYS_EXECVE, sys.Str("/bin/sh"), sys.Strings(shellArgs), sys.Strings(c.Env))
}
