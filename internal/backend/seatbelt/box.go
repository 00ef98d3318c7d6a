package seatbelt

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
)

type box struct {
	spec *backend.Spec
	// args is sandbox-exec's command line.
	args            []string
	master, private *os.File
	// orders and reports are the pipes to and from the keeper.
	orders, reports *os.File
	keeper          int
	stopTrace       func()
}

func newBox(spec *backend.Spec, sandboxExec string) (_ backend.Box, err error) {
	b := &box{spec: spec}
	terminal := ""
	if spec.Uses(backend.Terminal) {
		if b.master, b.private, err = pty.Open(); err != nil {
			return nil, fmt.Errorf("cannot open a terminal: %w", err)
		}
		terminal = b.private.Name()
	}
	profile, err := generate(spec, terminal)
	if err != nil {
		b.Close()
		return nil, err
	}
	b.args = []string{sandboxExec, "-p", profile.Text}
	for _, parameter := range profile.Parameters {
		b.args = append(b.args, "-D", parameter.Name+"="+parameter.Value)
	}
	b.args = append(b.args, "--")
	return b, nil
}

// Ready tries the profile out. Later, a refusal could not be told from the command's own status.
func (b *box) Ready() (backend.Handles, error) {
	handles := backend.Handles{Terminal: b.master}
	b.master = nil
	said, err := exec.Command(b.args[0], slices.Concat(b.args[1:], []string{"/usr/bin/true"})...).CombinedOutput()
	// 71 also comes of a profile that holds and does not let that program run.
	if err != nil && !strings.Contains(string(said), "execvp") {
		return handles, backend.Unavailable{
			Cause: fmt.Errorf("sandbox-exec refused the profile: %w: %s", err, strings.TrimSpace(string(said))),
			Mend:  "Seatbelt does not nest, so run carrel outside any other sandbox; if the profile is too large, grant fewer paths",
		}
	}
	if b.spec.Observed {
		b.stopTrace, err = followLog(b.spec.Run, b.spec.Observe)
		return handles, err
	}
	return handles, nil
}

func (b *box) Start() error {
	program := b.spec.Program
	if !filepath.IsAbs(program) {
		program = b.spec.Dir + "/" + program
	}
	if err := unix.Access(program, unix.X_OK); err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		return backend.ExecError{Errno: errno}
	}
	self, err := os.Executable()
	null, nullErr := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	hears, orders, ordersErr := os.Pipe()
	reports, tells, reportsErr := os.Pipe()
	defer func() { _, _, _ = null.Close(), hears.Close(), tells.Close() }()
	b.orders, b.reports = orders, reports
	if err := errors.Join(err, nullErr, ordersErr, reportsErr); err != nil {
		return err
	}
	files := []uintptr{hears.Fd(), tells.Fd(), null.Fd(), terminalFD: null.Fd()}
	attributes := &syscall.SysProcAttr{Setsid: true}
	if b.private != nil {
		files[terminalFD], attributes.Setctty, attributes.Ctty = b.private.Fd(), true, terminalFD
		defer b.private.Close()
	}
	var numbers []string
	for _, file := range b.spec.Files {
		numbers = append(numbers, strconv.Itoa(file.Number))
		files = append(files, map[backend.Source]uintptr{
			backend.FromHost: uintptr(file.HostFD), backend.Null: null.Fd(), backend.Terminal: files[terminalFD],
		}[file.Source])
	}
	args := slices.Concat(
		[]string{keeperName, string(b.spec.Scratch), strconv.FormatBool(b.spec.Foreground), strings.Join(numbers, ",")},
		b.args, []string{program}, b.spec.Args[1:])
	// The command's variables could change how the keeper loads or runs, so they travel in disguise.
	var env []string
	for _, variable := range b.spec.Env {
		env = append(env, disguise+variable)
	}
	if b.keeper, err = syscall.ForkExec(self, args, &syscall.ProcAttr{Dir: b.spec.Dir, Env: env, Files: files, Sys: attributes}); err != nil {
		return fmt.Errorf("cannot start the sandbox's keeper: %w", err)
	}
	tells.Close()
	var errno int32
	if err := binary.Read(b.reports, binary.NativeEndian, &errno); err != nil || errno != 0 {
		return fmt.Errorf("cannot run sandbox-exec: %w", cmp.Or(err, error(syscall.Errno(errno))))
	}
	return nil
}

func (b *box) order(o order) {
	if b.orders != nil {
		_ = binary.Write(b.orders, binary.NativeEndian, o) // if the keeper is gone, so is the command
	}
}

func (b *box) Signal(signal syscall.Signal, to backend.Scope) {
	b.order(order{Signal: int32(signal), Scope: to})
}

func (b *box) SetForeground(on bool) { b.order(order{Foreground: on}) }
func (b *box) Kill()                 { b.Signal(unix.SIGKILL, backend.Everyone) }

// WakeOnChange does nothing: macOS cannot send SIGCONT for a pipe, so only the shell continues the job.
func (b *box) WakeOnChange(bool) {}

func (b *box) Next() syscall.WaitStatus {
	var status syscall.WaitStatus
	if binary.Read(b.reports, binary.NativeEndian, &status) != nil {
		return syscall.WaitStatus(unix.SIGKILL)
	}
	return status
}

func (b *box) Close() (usage syscall.Rusage) {
	b.Kill()
	for b.keeper > 0 {
		if _, err := syscall.Wait4(b.keeper, nil, 0, &usage); !errors.Is(err, unix.EINTR) {
			b.keeper = 0
		}
	}
	for _, file := range []*os.File{b.orders, b.reports, b.master, b.private} {
		file.Close()
	}
	if b.stopTrace != nil {
		b.stopTrace()
		b.stopTrace = nil
	}
	return usage
}
