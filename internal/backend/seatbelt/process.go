package seatbelt

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// process is a backend.Process.
type process struct {
	sandbox *sandbox
	command backend.Command
	// args is sandbox-exec's command line, up to the command.
	args            []string
	master, private *os.File
	// orders and reports are the pipes to and from the keeper, and the other two are its ends of them.
	orders, reports, keepersInput, keepersOutput *os.File

	started    atomic.Bool
	keeperGone chan struct{}
}

func (s *sandbox) NewProcess(command backend.Command) (backend.Process, error) {
	p := &process{sandbox: s, command: command, keeperGone: make(chan struct{})}
	if err := p.prepare(); err != nil {
		p.master.Close()
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *process) prepare() (err error) {
	var ordersErr, reportsErr error
	p.keepersInput, p.orders, ordersErr = os.Pipe()
	p.reports, p.keepersOutput, reportsErr = os.Pipe()
	if err := errors.Join(ordersErr, reportsErr); err != nil {
		return err
	}
	terminal := ""
	if p.command.Uses(backend.Terminal) {
		p.master, p.private, err = pty.Open()
		if err == nil {
			p.master, err = nonBlocking(p.master)
		}
		if err != nil {
			return fmt.Errorf("cannot open a terminal: %w", err)
		}
		terminal = p.private.Name()
	}
	p.args, err = p.sandbox.commandLine(terminal)
	if err == nil && p.command.Observed {
		err = p.sandbox.startTrace()
	}
	return err
}

// nonBlocking replaces a file by one whose reads can be interrupted.
func nonBlocking(file *os.File) (*os.File, error) {
	defer file.Close()
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), file.Name()), err
}

func (p *process) Terminal() *os.File { return p.master }

func (p *process) Start() error {
	program := fsutil.Join(p.command.Dir, p.command.Program)
	if strings.HasPrefix(p.command.Program, "/") {
		program = p.command.Program
	}
	if errno, refused := errors.AsType[syscall.Errno](unix.Access(program, unix.X_OK)); refused {
		return backend.ExecError{Errno: errno}
	}
	if p.command.BeforeExec != nil {
		if err := p.command.BeforeExec(0); err != nil {
			return err
		}
	}
	err := p.sandbox.adopt(p, func() (int, error) { return p.startKeeper(program) })
	p.closeKeepersEnds()
	if err != nil {
		return fmt.Errorf("cannot start the sandbox's keeper: %w", err)
	}
	p.started.Store(true)
	var errno int32
	if err := binary.Read(p.reports, binary.NativeEndian, &errno); err != nil || errno != 0 {
		return fmt.Errorf("cannot run sandbox-exec: %w", cmp.Or(err, error(syscall.Errno(errno))))
	}
	return nil
}

func (p *process) startKeeper(program string) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	files := []uintptr{p.keepersInput.Fd(), p.keepersOutput.Fd(), null.Fd(), terminalFD: null.Fd()}
	attributes := &syscall.SysProcAttr{Setsid: true}
	if p.private != nil {
		files[terminalFD] = p.private.Fd()
		attributes.Setctty = true
		attributes.Ctty = terminalFD
	}
	var numbers []string
	for _, file := range p.command.Files {
		numbers = append(numbers, strconv.Itoa(file.Number))
		sources := map[backend.Source]uintptr{
			backend.FromHost: uintptr(file.HostFD), backend.Null: null.Fd(), backend.Terminal: files[terminalFD],
		}
		files = append(files, sources[file.Source])
	}
	settings := []string{
		keeperName, string(p.sandbox.spec.Scratch), strconv.FormatBool(p.command.IsMain()),
		strconv.FormatBool(p.command.Foreground), strings.Join(numbers, ","),
	}
	args := slices.Concat(settings, p.args, []string{program}, p.command.Args[1:])
	// The command's variables could change how the keeper loads or runs, so they travel under other names.
	var env []string
	for _, variable := range p.command.Env {
		env = append(env, variablePrefix+variable)
	}
	return syscall.ForkExec(self, args, &syscall.ProcAttr{Dir: p.command.Dir, Env: env, Files: files, Sys: attributes})
}

func (p *process) closeKeepersEnds() {
	p.keepersInput.Close()
	p.keepersOutput.Close()
	p.private.Close()
}

func (p *process) order(o order) {
	_ = binary.Write(p.orders, binary.NativeEndian, o) // if the keeper is gone, so is the command
}

func (p *process) Signal(signal syscall.Signal, to backend.Scope) {
	p.order(order{Signal: int32(signal), Scope: to})
}

func (p *process) SetForeground(on bool) { p.order(order{Foreground: on}) }

// WakeOnChange does nothing: macOS cannot send SIGCONT for a pipe, so only the shell continues the job.
func (*process) WakeOnChange(bool) {}

func (p *process) Next() syscall.WaitStatus {
	var status syscall.WaitStatus
	if binary.Read(p.reports, binary.NativeEndian, &status) != nil {
		return backend.Killed
	}
	return status
}

// Kill reaches the command's process group. macOS has nothing that follows a whole tree.
func (p *process) Kill() error {
	p.Signal(unix.SIGKILL, backend.Group)
	if p.started.Load() {
		<-p.keeperGone
	}
	return nil
}

func (p *process) Close() {
	p.closeKeepersEnds()
	p.reports.Close()
	if !p.started.Load() {
		p.orders.Close()
	}
}
