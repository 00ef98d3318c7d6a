package pid1

import (
	"errors"
	"math"
	"os"
	ossignal "os/signal"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// Become makes this process init. It is for a carrel that was executed as pid 1
// of namespaces that some other program made, on a locked thread. It returns only on failure.
func (p *Program) Become(earlySockets int) error {
	s := p.state
	s.alone = true
	if os.Getpid() != 1 {
		return errors.New("this is not the first process of a pid namespace")
	}
	// The runtime may have descriptors of its own, so the rest are only kept from the command.
	s.prologue.Add(unix.SYS_CLOSE_RANGE, sys.Int(0), sys.Int(math.MaxInt32), sys.Int(unix.CLOSE_RANGE_CLOEXEC))
	for _, file := range p.command.Files {
		if file.Source == backend.FromHost {
			s.prologue.Close(sys.NewCell(file.HostFD))
		}
	}
	// The kernel drops a signal from inside to pid 1, unless it has a handler.
	resetActions(s.prologue, unix.SIGCHLD)
	p.finish()
	for _, word := range os.Args {
		clear(unsafe.Slice(unsafe.StringData(word), len(word))) // these are the bytes of /proc/1/cmdline
	}
	if index, errno := s.prologue.Run(); errno != 0 {
		return s.prologue.Failure(index, errno)
	}
	if err := p.relayChildSignals(); err != nil {
		return err
	}
	for range earlySockets {
		s.onSocketRequest()
	}
	if index, errno := s.setup.Run(); errno != 0 {
		return s.setup.Failure(index, errno)
	}
	for {
		if _, err := unix.Poll(s.polled[:], -1); err == nil {
			s.dispatch()
		} else if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// relayChildSignals stands in for a signalfd, from which the runtime's other threads would take the signals.
func (p *Program) relayChildSignals() error {
	events, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return err
	}
	p.state.polled[childSignals] = unix.PollFd{Fd: int32(events), Events: unix.POLLIN}
	caught := make(chan os.Signal, 1)
	ossignal.Notify(caught, unix.SIGCHLD)
	go func() {
		for range caught {
			_, _ = unix.Write(events, []byte{1, 7: 0})
		}
	}()
	return nil
}
