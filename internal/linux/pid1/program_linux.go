package pid1

import (
	"fmt"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// Program is an init that is being put together. A backend adds its walls to
// the two lists, and then calls Fork or Become.
type Program struct {
	// Setup runs in init. Launch runs in the command's process, before its exec.
	Setup, Launch *sys.List

	command *backend.Command
	state   *state
	// floor is above every descriptor that is in use or that the command gets.
	// What init keeps is moved there, out of the way of the command's numbers.
	floor, next int
	sources     []sys.Cell
	ready       *parcel
	handed      int
}

// NewProgram starts a program that will run command. ends are init's ends of
// the lines, and size is a guess at the number of calls in Setup.
func NewProgram(command *backend.Command, ends [2]int, size int) *Program {
	p := &Program{command: command, Setup: sys.NewList(size), Launch: sys.NewList(80), ready: new(parcel), sources: make([]sys.Cell, len(command.Files))}
	p.state = &state{prologue: sys.NewList(16), setup: p.Setup, launch: p.Launch, terminal: -1, pageSize: uintptr(os.Getpagesize())}
	p.state.socket.address(socketMade, 1)
	p.floor = max(ends[0], ends[1]) + 1
	for _, file := range command.Files {
		p.floor = max(p.floor, file.Number+1, file.HostFD+1)
	}
	p.next = p.floor
	p.state.polled[controlLine] = unix.PollFd{Fd: int32(p.keep(ends[0])), Events: unix.POLLIN}
	p.state.polled[socketLine] = unix.PollFd{Fd: int32(p.keep(ends[1])), Events: unix.POLLIN}
	for i, file := range command.Files {
		if file.Source == backend.FromHost {
			p.sources[i] = sys.NewCell(p.keep(file.HostFD))
		}
	}
	return p
}

func (p *Program) keep(fd int) int {
	p.state.prologue.Add(unix.SYS_DUP3, sys.Int(fd), sys.Int(p.next), sys.Int(unix.O_CLOEXEC))
	p.next++
	return p.next - 1
}

// closeOthers comes first, since a fork holds every file of the host program's,
// other sandboxes' lines among them.
func (p *Program) closeOthers() {
	p.state.prologue.Add(unix.SYS_CLOSE_RANGE, sys.Int(0), sys.Int(p.floor-1))
	p.state.prologue.Add(unix.SYS_CLOSE_RANGE, sys.Int(p.next), sys.Int(math.MaxInt32))
}

// hideSupervisorArguments unmaps the strings that /proc/1/cmdline is read from,
// which anyone may read even of a non-dumpable process. The kernel puts them,
// and the environment, between these two entries of the auxiliary vector.
func (p *Program) hideSupervisorArguments() {
	const atRandom, atExecFn = 25, 31
	var from, to uintptr
	vector, _ := unix.Auxv() // if it is missing, munmap fails and stops the run
	for _, entry := range vector {
		switch entry[0] {
		case atRandom:
			from = entry[1] &^ (p.state.pageSize - 1)
		case atExecFn:
			to = entry[1]
		}
	}
	p.state.top = from
	p.Setup.To("hide carrel's arguments", "")
	p.Setup.Add(unix.SYS_MUNMAP, sys.Int(from), sys.Int(to-from))
}

// Hand returns a cell for a descriptor that init is to pass to the supervisor.
// Process.Ready returns them in this order.
func (p *Program) Hand() sys.Cell {
	p.handed++
	return &p.ready.rights.fds[p.handed-1]
}

// Source returns the descriptor in init behind Files[i], unless that is /dev/null.
func (p *Program) Source(i int) sys.Cell { return p.sources[i] }

// OpenSession adds the calls that give the command a session of its own, and
// opens its terminal and its /dev/null. It hands over the terminal's master, if any.
// On the caller's terminal, a command could read what the user types.
func (p *Program) OpenSession() {
	list := p.Setup
	list.To("start a session", "")
	list.Add(unix.SYS_SETSID)
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	provide := func(list *sys.List, source backend.Source, fd, into sys.Cell) {
		list.Add(unix.SYS_FCNTL, sys.Load(fd), sys.Int(unix.F_DUPFD_CLOEXEC), sys.Int(p.floor)).Into(into)
		for i, file := range p.command.Files {
			if file.Source == source {
				p.sources[i] = into
			}
		}
	}
	if p.command.Uses(backend.Null) {
		// As late as can be: a backend may still be making the device's mount read-only.
		p.Launch.To("open", os.DevNull)
		provide(p.Launch, backend.Null, p.Launch.Add(unix.SYS_OPENAT, sys.Int(unix.AT_FDCWD), sys.Str(os.DevNull), sys.Int(flags)).Result(), sys.NewCell(-1))
	}
	if !p.command.Uses(backend.Terminal) {
		return
	}
	list.To("open a terminal", "")
	master := p.Hand()
	list.Add(unix.SYS_OPENAT, sys.Int(unix.AT_FDCWD), sys.Str("/dev/ptmx"), sys.Int(flags|unix.O_NONBLOCK)).Into(master)
	list.Add(unix.SYS_IOCTL, sys.Load(master), sys.Int(unix.TIOCSPTLCK), sys.Ptr(new(int32)))
	peer := list.Add(unix.SYS_IOCTL, sys.Load(master), sys.Int(unix.TIOCGPTPEER), sys.Int(flags)).Result()
	list.Add(unix.SYS_IOCTL, sys.Load(peer), sys.Int(unix.TIOCSCTTY))
	provide(list, backend.Terminal, peer, &p.state.terminal)
	list.Close(peer)
}

// watchChildren gives the fork, whose signals are all blocked, a descriptor for SIGCHLD.
func (p *Program) watchChildren() {
	children := &p.state.polled[childSignals]
	children.Events = unix.POLLIN
	p.Setup.To("watch for children", "")
	setAction(p.Setup, unix.SIGCHLD, defaultAction)
	p.Setup.Add(unix.SYS_SIGNALFD4, sys.Int(-1), sys.Ptr(new(uint64(1)<<(unix.SIGCHLD-1))), sys.Int(sys.SigsetSize),
		sys.Int(unix.SFD_CLOEXEC|unix.SFD_NONBLOCK)).Into(&children.Fd)
}

// The kernel's struct sigaction, for SIG_DFL and SIG_IGN.
var defaultAction, ignoreAction = &[4]uint64{}, &[4]uint64{1}

func setAction(list *sys.List, number syscall.Signal, action *[4]uint64) {
	list.Add(unix.SYS_RT_SIGACTION, sys.Int(number), sys.Ptr(action), sys.Int(0), sys.Int(sys.SigsetSize))
}

// resetActions takes Go's handlers away, except from one signal.
func resetActions(list *sys.List, except syscall.Signal) {
	for number := syscall.Signal(1); number <= 64; number++ {
		if number != unix.SIGKILL && number != unix.SIGSTOP && number != except {
			setAction(list, number, defaultAction)
		}
	}
}

func (p *Program) finish() {
	p.finishSetup()
	p.finishLaunch()
	p.state.epilogue = p.epilogueList()
}

// finishSetup reports that the walls stand.
func (p *Program) finishSetup() {
	list := p.Setup
	list.To("enter the working directory", p.command.Dir)
	list.Add(unix.SYS_CHDIR, sys.Str(p.command.Dir))

	// Or the command could read the supervisor's environment in init's memory, or trace init.
	list.To("make init non-dumpable", "")
	list.Add(unix.SYS_PRCTL, sys.Int(unix.PR_SET_DUMPABLE), sys.Int(0))

	list.To("report to the supervisor", "")
	p.ready.address(ready, p.handed)
	list.Keep(sys.MemoryOf(p.ready))
	list.Keep(sys.MemoryOf(p.state))
	list.Add(unix.SYS_SENDMSG, sys.Load(&p.state.polled[controlLine].Fd), sys.Ptr(&p.ready.header))
	for i := range p.handed {
		list.Close(&p.ready.rights.fds[i])
	}
}

// finishLaunch turns a fork of init into the command. The command leads a process
// group but not the session, or the kernel would not let Ctrl-Z stop it.
func (p *Program) finishLaunch() {
	list := p.Launch
	list.To("start a process group", "")
	list.Add(unix.SYS_SETPGID)
	if p.command.Uses(backend.Terminal) && p.command.Foreground {
		list.Add(unix.SYS_IOCTL, sys.Load(&p.state.terminal), sys.Int(unix.TIOCSPGRP), sys.Ptr(list.Add(unix.SYS_GETPID).Result()))
	}
	for i, file := range p.command.Files {
		list.To("pass on descriptor", fmt.Sprint(file.Number))
		list.Add(unix.SYS_DUP3, sys.Load(p.sources[i]), sys.Int(file.Number))
	}
	list.To("restore the caller's limits and signals", "")
	if limit := callersFileLimit(); limit != nil {
		list.Add(unix.SYS_PRLIMIT64, sys.Int(0), sys.Int(unix.RLIMIT_NOFILE), sys.Ptr(limit))
	}
	resetActions(list, 0)
	for _, number := range p.command.Ignored {
		setAction(list, number, ignoreAction)
	}
	list.Add(unix.SYS_RT_SIGPROCMASK, sys.Int(unix.SIG_SETMASK), sys.Ptr(new(uint64)), sys.Int(0), sys.Int(sys.SigsetSize))

	list.To("execute", p.command.Program)
	env := sys.Strings(p.command.Env)
	list.Add(unix.SYS_EXECVE, sys.Str(p.command.Program), sys.Strings(p.command.Args), env).Tolerate(unix.ENOEXEC)
	// As execvp does for a script with no #! line.
	list.Add(unix.SYS_EXECVE, sys.Str("/bin/sh"), sys.Strings(append([]string{"/bin/sh", p.command.Program}, p.command.Args[1:]...)), env)
}

// epilogueList lets go of the command's files, so that a pipe ends when the command closes it.
func (p *Program) epilogueList() *sys.List {
	list := sys.NewList(len(p.command.Files))
	for i, file := range p.command.Files {
		if file.Source == backend.FromHost {
			list.Close(p.sources[i])
		}
	}
	return list
}
