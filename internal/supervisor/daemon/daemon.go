// Package daemon lets `carrel start` leave a supervisor behind. The launcher executes
// itself again in a new session, which no hang-up reaches, and waits for one line from it.
package daemon

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// linkVariable holds the number of the descriptor that leads back to the launcher.
const linkVariable = "CARREL_LAUNCHER_FD"

// Launch starts the supervisor with this process's arguments, and returns what that passes
// to Release. If it ends before then, it has said why on stderr, and status is its own.
func Launch() (line string, status int, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", 0, err
	}
	answers, link, err := os.Pipe()
	if err != nil {
		return "", 0, err
	}
	defer answers.Close()
	// It keeps its number, as do the caller's own descriptors: the log may be one of those.
	_, err = unix.FcntlInt(link.Fd(), unix.F_SETFD, 0)
	var supervisor *os.Process
	if err == nil {
		supervisor, err = os.StartProcess(self, os.Args, &os.ProcAttr{
			Env:   append(os.Environ(), fmt.Sprint(linkVariable, "=", link.Fd())),
			Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
			Sys:   &syscall.SysProcAttr{Setsid: true},
		})
	}
	link.Close()
	if err != nil {
		return "", 0, fmt.Errorf("cannot start the sandbox's supervisor: %w", err)
	}
	answer, err := io.ReadAll(answers)
	if err != nil || len(answer) > 0 {
		return string(answer), 0, err
	}
	state, err := supervisor.Wait()
	if err == nil && !state.Exited() {
		err = errors.New("the sandbox's supervisor was ended: " + state.String())
	}
	return "", state.ExitCode(), err
}

// Link is the supervisor's way back to its launcher.
type Link struct {
	file *os.File
	// inherited are the caller's other descriptors.
	inherited []int
}

// Launcher returns nil unless Launch has started this process.
func Launcher() *Link {
	fd, err := strconv.Atoi(os.Getenv(linkVariable))
	if err != nil {
		return nil
	}
	os.Unsetenv(linkVariable)
	unix.CloseOnExec(fd)
	l := &Link{file: os.NewFile(uintptr(fd), "pipe to the launcher")}
	// The runtime's own descriptors close on exec, and so none that came through one does.
	open, _ := fsutil.OpenDescriptors() // without it, they only stay open
	for _, other := range open {
		if flags, err := unix.FcntlInt(uintptr(other), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			l.inherited = append(l.inherited, other)
		}
	}
	return l
}

// Release gives up all of the caller's that this process holds, so that a pipe
// ends and a lock is freed when the launcher exits. Then it lets the launcher go.
func (l *Link) Release(line string) error {
	defer l.file.Close()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	for _, fd := range l.inherited {
		if fd > 2 {
			unix.Close(fd)
		}
	}
	for fd := range 3 {
		if err := unix.Dup2(int(null.Fd()), fd); err != nil {
			return err
		}
	}
	if err := os.Chdir("/"); err != nil {
		return err
	}
	_, err = io.WriteString(l.file, line)
	return err
}
