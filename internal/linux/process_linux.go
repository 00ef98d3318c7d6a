package linux

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
)

// process is a backend.Process.
type process struct {
	sandbox *Sandbox
	command backend.Command
	// parent is init. A session has only one terminal, so for a later command with a terminal it is a fork of init.
	parent   *pid1.Parent
	terminal *os.File
	// terminalPath is set in gVisor.
	terminalPath string

	child  atomic.Pointer[pid1.Child]
	killed atomic.Bool
}

// NewProcess prepares a command, and opens its terminal if it has one.
func (s *Sandbox) NewProcess(command backend.Command) (backend.Process, error) {
	p := &process{sandbox: s, command: command, parent: s.Parent}
	if !command.Uses(backend.Terminal) {
		return p, nil
	}
	var err error
	if s.lockdown.Host.GVisor {
		p.terminal, p.terminalPath, err = s.newTerminal()
	}
	switch {
	case err != nil:
	case command.IsMain():
		err = p.openTerminalInInit()
	default:
		err = p.openTerminalInNewLeader()
	}
	if err != nil && p.terminal != nil {
		p.terminal.Close()
	}
	return p, err
}

func (p *process) newBuilder(list *sys.List) *builder {
	b := p.sandbox.lockdown.newBuilder(list, &p.command)
	b.terminalPath = p.terminalPath
	return b
}

// keepTerminal takes the master, if a list has sent one.
func (p *process) keepTerminal(b *builder, sent sys.Result) {
	if fd := sent.FD(b.terminalMaster); fd >= 0 {
		p.terminal = os.NewFile(uintptr(fd), "private terminal")
	}
}

func (p *process) openTerminalInInit() error {
	b := p.newBuilder(&sys.List{}).add(inLeader)
	sent, err := p.parent.Run(b.List)
	p.keepTerminal(b, sent)
	return err
}

func (p *process) openTerminalInNewLeader() error {
	events, eventsEnd, err := sys.NewSocket()
	if err != nil {
		return err
	}
	b := p.newBuilder(sys.NewSpawnList())
	b.eventSocket = eventsEnd
	b.add(inNewLeader).add(inLeader)
	leader, err := p.sandbox.SpawnMarked(p.command.ID, b.List)
	unix.Close(eventsEnd)
	if err != nil {
		events.Close()
		return err
	}
	p.parent = leader.AsParent(events)
	sent, err := leader.Launch.Wait()
	if err != nil {
		p.parent.Close()
		return fmt.Errorf("cannot give the command a terminal: %w", err)
	}
	p.keepTerminal(b, sent)
	return nil
}

func (p *process) hasOwnLeader() bool { return p.parent != p.sandbox.Parent }

func (p *process) Terminal() *os.File { return p.terminal }

func (p *process) Start() error {
	if p.command.Observed && p.sandbox.lockdown.Host.GVisor {
		return errors.New("gVisor has no seccomp notification, so file accesses cannot be seen; do without --trace and learn")
	}
	list := sys.NewSpawnList()
	if p.command.BeforeExec != nil {
		list = &sys.List{} // it is sent after the fork
	}
	b := p.newBuilder(list).add(inCommand)
	if b.err != nil {
		return b.err
	}
	forked, err := p.fork(b.List)
	if err != nil {
		return err
	}
	defer forked.Conn.Close()
	p.child.Store(forked)
	if p.killed.Load() {
		_ = p.Kill() // the first came too early
	}
	if p.sandbox.lockdown.trapFilter(&p.command) != "" {
		// The exec itself may be trapped, so the listener must be served first.
		sent, err := forked.Launch.WaitSent()
		if err != nil {
			return launchError(err)
		}
		p.sandbox.serveTrapped(sent.FD(b.seccompListener), p.command.Observed)
	}
	_, err = forked.Launch.Wait()
	return launchError(err)
}

// fork makes the command's process, and has it run list. For BeforeExec, the process
// first gets an empty list, since the reply to that tells its pid.
func (p *process) fork(list *sys.List) (*pid1.Child, error) {
	if p.command.BeforeExec == nil {
		return p.spawn(list)
	}
	forked, err := p.spawn(sys.NewSpawnList())
	if err != nil {
		return nil, err
	}
	_, err = forked.Launch.Wait()
	if err == nil {
		err = p.command.BeforeExec(forked.Conn.Pid())
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the command's process was killed before it could start")
	}
	if err != nil {
		forked.Conn.Close() // which makes the process exit
		return nil, err
	}
	forked.Launch = forked.Conn.Ask(child.Request{Op: child.Run, Flags: child.ExitOnFailure}, list)
	return forked, nil
}

func (p *process) spawn(list *sys.List) (*pid1.Child, error) {
	switch {
	case p.command.IsMain():
		return p.parent.Spawn(list, child.Main)
	case p.hasOwnLeader():
		return p.parent.Spawn(list, 0) // it inherits the leader's mark
	}
	return p.sandbox.SpawnMarked(p.command.ID, list)
}

// launchError interprets the end of a command's list.
func launchError(err error) error {
	failure, failed := errors.AsType[*sys.Error](err)
	switch {
	case errors.Is(err, io.EOF):
		return nil // the exec closed the socket. If a signal did, Next will tell.
	case failed && failure.Trap == unix.SYS_EXECVE:
		return backend.ExecError{Errno: failure.Errno}
	case failed && failure.Trap == unix.SYS_SECCOMP && failure.Errno == unix.EBUSY:
		return fmt.Errorf("%w; something around carrel holds the one seccomp listener, as WSL2 does: "+
			"do without --trace and the landlock backend", err)
	}
	return err
}

func (p *process) Signal(signal syscall.Signal, to backend.Scope) {
	var flags child.Flags
	switch to {
	case backend.Group:
		flags = child.ToGroup
	case backend.Everyone:
		flags = child.ToAll
	}
	if forked := p.child.Load(); forked != nil {
		forked.Signal(signal, flags)
	}
}

func (p *process) SetForeground(on bool) {
	if !on {
		p.parent.SetForeground(nil)
	} else if forked := p.child.Load(); forked != nil {
		p.parent.SetForeground(forked)
	}
}

func (p *process) WakeOnChange(on bool) { p.parent.WakeOnChange(on) }

func (p *process) Next() syscall.WaitStatus {
	status := p.child.Load().Next()
	if status == backend.Killed && p.hasOwnLeader() {
		select {
		case <-p.parent.Dead():
			_ = p.Kill() // only the leader may have been killed, so make the status true
		default:
		}
	}
	return status
}

func (p *process) Kill() error {
	p.killed.Store(true)
	if p.command.IsMain() {
		p.sandbox.Kill()
		return nil
	}
	return p.sandbox.KillCommand(p.command.ID)
}

func (p *process) Close() {
	if p.hasOwnLeader() {
		// A leader's exit sends SIGHUP to the foreground, which must not be what the command left running.
		p.parent.SetForeground(nil)
		p.parent.Close()
	}
}
