package pid1

import (
	"unsafe"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// sweeper ends a sandbox that has no pid namespace to do that for it. It holds
// its own text, because init forgets all other memory.
type sweeper struct {
	on bool
	// confined is set once Setup has ended. Before that, a signal to everyone would leave the sandbox.
	confined bool
	// children is the kernel's list of init's children.
	children int32
	buffer   [512]byte
	// text holds the strings of argv.
	text [unix.PathMax + 64]byte
	argv [4]uintptr
}

// Sweep makes init adopt every orphan and kill them all at the end. If the
// supervisor has died by then, init executes carrel as helper with one argument.
// Setup goes no further until Process.Proceed, so that the argument's folder can be made in between.
// scoped says that Setup has confined init's signals to its descendants.
func (p *Program) Sweep(scoped bool, helper, argument string) {
	list, s := p.Setup, &p.state.sweeper
	list.To("hear from the supervisor", "")
	list.Add(unix.SYS_READ, sys.Load(&p.state.polled[controlLine].Fd), sys.Ptr(&p.state.request), sys.Int(messageSize))
	list.To("list a process's children", "")
	list.Add(unix.SYS_PRCTL, sys.Int(unix.PR_SET_CHILD_SUBREAPER), sys.Int(1))
	list.Add(unix.SYS_OPENAT, sys.Int(unix.AT_FDCWD), sys.Str("/proc/thread-self/children"), sys.Int(unix.O_CLOEXEC)).Into(&s.children)
	if scoped {
		// Were the scope not there, kill(-1) would end all of the user's processes.
		list.To("confine signals", "")
		list.Add(unix.SYS_KILL, sys.Int(unix.Getpid()), sys.Int(0)).Tolerate(unix.EPERM)
		list.Then(func() { list.Close(sys.NewCell(-1)) })
	}
	s.on, p.state.alone = true, scoped
	offset := 0
	for i, word := range []string{"/proc/self/exe", helper, argument} {
		s.argv[i] = uintptr(unsafe.Pointer(&s.text[offset]))
		offset += copy(s.text[offset:], word+"\x00")
	}
}

// Proceed lets the Setup of a sweeping init go on. If init is gone, Ready says why.
func (p *Process) Proceed() { _ = p.control.send(message{kind: proceed}) }

// Empty waits until a sweeping init is all that is left. It must not be called during Next.
func (p *Process) Empty() {
	if p.pid == 0 {
		return
	}
	err := p.control.send(message{kind: sweep})
	_ = unix.Kill(p.pid, unix.SIGCONT) // where signals cross, the command can stop init
	for m := (message{}); err == nil && m.kind != swept; {
		m, _, err = p.control.receive()
	}
}

// end leaves nothing running.
//
//go:nosplit
//go:norace
func (s *state) end(supervised bool) {
	if s.sweeper.on && s.sweeper.confined {
		s.killDescendants()
	}
	if s.sweeper.on && !supervised {
		try(unix.SYS_EXECVE, s.sweeper.argv[0], uintptr(unsafe.Pointer(&s.sweeper.argv[1])), 0)
	}
	sys.Exit(0)
}

// onCommandEnd lets a sweeping init stay until the supervisor says to quit, in case it is dying too.
//
//go:nosplit
//go:norace
func (s *state) onCommandEnd() {
	if !s.sweeper.on {
		sys.Exit(0)
	}
	s.command = 0
	s.killDescendants()
}

// killDescendants kills init's children until it has none. Each death makes that child's children init's.
//
//go:nosplit
//go:norace
func (s *state) killDescendants() {
	for w := &s.sweeper; ; {
		if s.alone {
			try(unix.SYS_KILL, ^uintptr(0), uintptr(unix.SIGKILL), 0)
		}
		try(unix.SYS_LSEEK, uintptr(w.children), 0, 0)
		n, errno := call(unix.SYS_READ, uintptr(w.children), uintptr(unsafe.Pointer(&w.buffer)), unsafe.Sizeof(w.buffer))
		// Only a number that a space ends is whole.
		for i, pid := uintptr(0), uintptr(0); errno == 0 && i < n && i < uintptr(len(w.buffer)); i++ {
			if w.buffer[i] != ' ' {
				pid = 10*pid + uintptr(w.buffer[i]-'0')
			} else if pid != 0 {
				try(unix.SYS_KILL, pid, uintptr(unix.SIGKILL), 0)
				pid = 0
			}
		}
		flags := uintptr(unix.WALL)
		if n == 0 {
			flags |= unix.WNOHANG // the list can miss a child that is being adopted
		}
		if _, errno := call(unix.SYS_WAIT4, ^uintptr(0), 0, flags); errno == unix.ECHILD {
			return
		}
	}
}
