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

	child  atomic.Pointer[pid1.Child]
	killed atomic.Bool
}

// NewProcess prepares a command, and opens its terminal if it has one.
func (s *Sandbox) NewProcess(command backend.Command) (backend.Process, error) {
	p := &process{sandbox: s, command: command, parent: s.Parent}
	if command.Observed {
		s.observed.Store(true)
	}
	var err error
	switch {
	case !command.Uses(backend.Terminal):
	case command.IsMain():
		err = p.openTerminalInInit()
	default:
		err = p.openTerminalInNewLeader()
	}
	return p, err
}

func (p *process) openTerminalInInit() error {
	b := p.sandbox.lockdown.newBuilder(&sys.List{}, &p.command).add(inLeader)
	sent, err := p.parent.Run(b.List)
	p.terminal = fileOrNil(sent.FD(b.terminalMaster), "private terminal")
	return err
}

func (p *process) openTerminalInNewLeader() error {
	events, eventsEnd, err := sys.NewSocket()
	if err != nil {
		return err
	}
	b := p.sandbox.lockdown.newBuilder(sys.NewSpawnList(), &p.command)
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
	p.terminal = fileOrNil(sent.FD(b.terminalMaster), "private terminal")
	return nil
}

func (p *process) hasOwnLeader() bool { return p.parent != p.sandbox.Parent }

func (p *process) Terminal() *os.File { return p.terminal }

func (p *process) Start() error {
	b := p.sandbox.lockdown.newBuilder(sys.NewSpawnList(), &p.command).add(inCommand)
	if b.err != nil {
		return b.err
	}
	forked, err := p.spawn(b.List)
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
		p.sandbox.serveTrapped(sent.FD(b.seccompListener))
	}
	_, err = forked.Launch.Wait()
	return launchError(err)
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
	return p.sandbox.KillMarked(p.command.ID)
}

func (p *process) Close() {
	if p.hasOwnLeader() {
		// A leader's exit sends SIGHUP to the foreground, which must not be what the command left running.
		p.parent.SetForeground(nil)
		p.parent.Close()
	}
}
