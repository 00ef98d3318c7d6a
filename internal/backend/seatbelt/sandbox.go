package seatbelt

import (
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/mount"
)

// sandbox is only a profile. Each command applies it to itself, under a keeper of its own.
type sandbox struct {
	spec        *backend.Spec
	sandboxExec string
	dead        chan struct{}

	mutex sync.Mutex
	// processes are those whose keeper has not been reaped. It is nil once the sandbox is killed.
	processes map[*process]bool
	reaping   sync.WaitGroup
	usage     syscall.Rusage
	stopTrace func()
}

func newSandbox(spec *backend.Spec, sandboxExec string) *sandbox {
	return &sandbox{spec: spec, sandboxExec: sandboxExec, dead: make(chan struct{}), processes: map[*process]bool{}}
}

// commandLine returns sandbox-exec's, up to the command. terminal is the path of the command's, or "".
func (s *sandbox) commandLine(terminal string) ([]string, error) {
	profile, err := generate(s.spec, terminal)
	if err != nil {
		return nil, err
	}
	args := []string{s.sandboxExec, "-p", profile.Text}
	for _, parameter := range profile.Parameters {
		args = append(args, "-D", parameter.Name+"="+parameter.Value)
	}
	return append(args, "--"), nil
}

// Ready tries the profile out. Later, a refusal could not be told from the command's own status.
func (s *sandbox) Ready() (backend.Handles, error) {
	args, err := s.commandLine("")
	if err != nil {
		return backend.Handles{}, err
	}
	said, err := exec.Command(args[0], slices.Concat(args[1:], []string{"/usr/bin/true"})...).CombinedOutput()
	// A profile that is valid, and does not let that program run, fails too.
	if err != nil && !strings.Contains(string(said), "execvp") {
		return backend.Handles{}, backend.Unavailable{
			Cause: fmt.Errorf("sandbox-exec refused the profile: %w: %s", err, strings.TrimSpace(string(said))),
			Remedy: "Seatbelt does not nest, so run carrel outside any other sandbox; " +
				"if the profile is too large, grant fewer paths",
		}
	}
	return backend.Handles{}, nil
}

func (s *sandbox) startTrace() (err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.stopTrace == nil {
		s.stopTrace, err = followLog(s.spec.Run, s.spec.Accesses.Report)
	}
	return err
}

// adopt starts a keeper, unless the sandbox has been killed, and reaps it when it ends.
func (s *sandbox) adopt(p *process, start func() (pid int, err error)) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.processes == nil {
		return backend.ErrDead
	}
	keeper, err := start()
	if err != nil {
		return err
	}
	s.processes[p] = true
	s.reaping.Go(func() {
		var usage syscall.Rusage
		for err := error(syscall.EINTR); errors.Is(err, syscall.EINTR); {
			_, err = syscall.Wait4(keeper, nil, 0, &usage)
		}
		p.orders.Close()
		close(p.keeperGone)
		s.forget(p, usage)
	})
	return nil
}

func (s *sandbox) forget(p *process, used syscall.Rusage) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.processes, p)
	s.usage.Utime = syscall.NsecToTimeval(s.usage.Utime.Nano() + used.Utime.Nano())
	s.usage.Stime = syscall.NsecToTimeval(s.usage.Stime.Nano() + used.Stime.Nano())
	s.usage.Maxrss = max(s.usage.Maxrss, used.Maxrss)
}

func (*sandbox) Mount(*mount.Addition) error { return errors.ErrUnsupported }
func (*sandbox) CommandOf(int) uint64        { return 0 }
func (s *sandbox) Dead() <-chan struct{}     { return s.dead }

// KillCommand reaches only a command that still runs: macOS cannot find what one has left behind.
func (s *sandbox) KillCommand(id uint64) error {
	s.mutex.Lock()
	running := slices.Collect(maps.Keys(s.processes))
	s.mutex.Unlock()
	for _, p := range running {
		if p.command.ID == id {
			return p.Kill()
		}
	}
	return nil
}

func (s *sandbox) SignalAll(signal syscall.Signal) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for p := range s.processes {
		p.Signal(signal, backend.Group)
	}
}

func (s *sandbox) IsIdle() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return len(s.processes) == 0
}

func (s *sandbox) Kill() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.processes == nil {
		return
	}
	for p := range s.processes {
		p.Signal(syscall.SIGKILL, backend.Group)
	}
	s.processes = nil
	close(s.dead)
}

func (s *sandbox) Empty() {
	s.Kill()
	s.reaping.Wait()
}

func (s *sandbox) Close() syscall.Rusage {
	s.Empty()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.stopTrace != nil {
		s.stopTrace()
		s.stopTrace = nil
	}
	return s.usage
}
