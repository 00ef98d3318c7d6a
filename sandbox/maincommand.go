package sandbox

import (
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/policy/program"
	"github.com/carrel-sandbox/carrel/internal/supervisor/signals"
	"github.com/carrel-sandbox/carrel/internal/supervisor/stdio"
)

// mainCommand is the command of a Cmd, with which its sandbox ends. Being alone at its start, it
// can be given the caller's own descriptors. Each method that a start calls does nothing for nil.
type mainCommand struct {
	args         []string
	streams      []stdio.Stream
	proxySignals bool

	program string
	stdio   *stdio.Set
	job     *signals.Job
	process backend.Process
	status  syscall.WaitStatus
}

// name leaves the arguments out, since they may hold tokens.
func (m *mainCommand) name() string {
	if m == nil || len(m.args) == 0 {
		return ""
	}
	return m.args[0]
}

func checkArgs(args []string) error {
	if len(args) == 0 || slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return errors.New("a sandbox needs a command, with no NUL character in its arguments")
	}
	return nil
}

// prepare finds the program and opens the descriptors. All backends of one system can do the same with those.
func (m *mainCommand) prepare(s *Sandbox, likely *backend.Backend) (err error) {
	if m == nil {
		return nil
	}
	if err := checkArgs(m.args); err != nil {
		return err
	}
	p := s.now()
	var notice string
	m.program, notice, err = program.Lookup{Policy: p}.Find(m.args[0])
	if err != nil {
		return err
	}
	s.warn(notice)
	m.stdio, err = stdio.Open(m.streams, stdio.Rules{
		Passable: func(path string) bool { return path != "" && p.Files.Write(path).Allowed },
		Reopens:  !likely.Can.LimitReopening(p.Plan),
	})
	if err != nil {
		return err
	}
	m.job = signals.New(m.stdio.Terminal)
	if len(p.Plan.Guards)+len(p.Limits) > 0 {
		m.job.Guard()
	}
	return nil
}

func (m *mainCommand) files() []backend.File {
	if m == nil {
		return nil
	}
	return m.stdio.Files
}

func (m *mainCommand) startProxy() {
	if m != nil && m.proxySignals {
		m.job.Proxy()
	}
}

// attach opens the command's terminal, if it has one.
func (m *mainCommand) attach(s *Sandbox) (err error) {
	if m == nil {
		return nil
	}
	file := s.now().InHome(s.walls.home, m.program)
	m.process, err = s.walls.box.NewProcess(backend.Command{
		Dir: s.walls.dir, Program: file, Args: m.args, Env: s.walls.env.List(), Files: m.stdio.Files,
		Foreground: m.stdio.StartsInForeground(), Observed: s.walls.tracer.follow(false), Ignored: m.job.Ignored,
		BeforeExec: s.walls.admit(0),
	})
	if err != nil {
		return err
	}
	return m.stdio.Attach(m.process.Terminal(), m.process.SetForeground)
}

func (m *mainCommand) start(s *Sandbox) error {
	if m == nil {
		return nil
	}
	err := m.process.Start()
	if refused, ok := errors.AsType[backend.ExecError](err); ok {
		return program.Lookup{Policy: s.now()}.ExplainExec(m.program, refused.Errno)
	}
	if err == nil {
		m.job.Brokered, _ = s.walls.box.(backend.Brokered)
		m.stdio.Start()
	}
	return err
}

func (m *mainCommand) wait() syscall.WaitStatus {
	m.status = m.job.Wait(m.process)
	return m.status
}

// close relays the last output. Nothing inside may be running.
func (m *mainCommand) close() error {
	if m == nil || m.stdio == nil {
		return nil
	}
	if m.process != nil {
		m.process.Close()
	}
	return m.stdio.Close()
}

func (m *mainCommand) passOnInterrupt() {
	if m != nil {
		m.job.End(m.status)
	}
}
