package pid1

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec"
)

// Launch has some other program start init. start gets init's ends of the two
// sockets, and returns the pid of a child that lives as long as init does.
func Launch(start func(requests, events int) (pid int, err error)) (*Init, error) {
	requests, requestsEnd, err := forkexec.NewSocket()
	if err != nil {
		return nil, err
	}
	defer unix.Close(requestsEnd)
	events, eventsEnd, err := forkexec.NewSocket()
	if err != nil {
		requests.Close()
		return nil, err
	}
	defer unix.Close(eventsEnd)
	pid, err := start(requestsEnd, eventsEnd)
	if err != nil {
		requests.Close()
		events.Close()
		return nil, err
	}
	return &Init{Parent: newParent(forkexec.NewConn(requests), events), childPid: pid}, nil
}

// WatchLauncher is for an init from Launch whose launcher leads a process group. Until stop is
// called, the launcher's exit kills that group. If bubblewrap fails just after its fork, the fork
// waits for it for ever, and holds the sockets whose closing would tell of the failure.
func (i *Init) WatchLauncher() (stop func(), err error) {
	fd, err := unix.PidfdOpen(i.childPid, 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	_ = unix.SetNonblock(fd, true) // so that Go's poller takes it
	launcher := os.NewFile(uintptr(fd), "launcher")
	raw, _ := launcher.SyscallConn() // this fails only for a nil file
	go func() {
		// Read waits until the descriptor is readable, and fails once stop has closed it.
		if err := raw.Read(isReadable); err == nil {
			i.killLaunchersGroup()
		}
	}()
	return func() { launcher.Close() }, nil
}

func isReadable(fd uintptr) bool { return fsutil.PendingEvents(int(fd), unix.POLLIN) != 0 }

// killLaunchersGroup hits no other, since the launcher keeps its number until it is reaped.
func (i *Init) killLaunchersGroup() {
	i.reaping.Lock()
	defer i.reaping.Unlock()
	if i.childPid > 0 {
		_ = unix.Kill(-i.childPid, unix.SIGKILL)
	}
}
