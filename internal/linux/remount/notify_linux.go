package remount

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/gvisor"
)

// dnotify is used because inotify does not fit a fleet: a user gets 128
// instances, and closing one waits up to 20 ms for the kernel. dnotify notifies by
// signal. Here that is aimed at one thread, which blocks and reads it, so the
// program's own signal handling is left alone.

const (
	// changeSignal is queued with the descriptor of the folder that changed.
	changeSignal = unix.Signal(40)
	// overflowSignal is what the kernel sends when that queue is full.
	overflowSignal = unix.SIGIO

	dnCreate    = 0x4 // also a rename into the folder
	dnMultishot = 0x80000000
	ownerThread = 0 // F_OWNER_TID
)

// A notifier tells of new names in folders. It belongs to the goroutine that made it.
type notifier interface {
	// watch lasts until the folder is closed.
	watch(folder int) error
	// wait returns the folders that have changed, once there are some or stop is readable.
	wait() (changed map[int]bool, stopped bool, err error)
	close()
}

func newNotifier(stop int) (notifier, error) {
	if gvisor.IsKernel() {
		return newInotifier(stop)
	}
	return newDnotifier(stop)
}

type dnotifier struct {
	thread        int32
	signals, stop int
}

func (n *dnotifier) close() { unix.Close(n.signals) }

// newDnotifier takes over the calling thread for good. The thread ends with the
// goroutine, and any late signal with it.
func newDnotifier(stop int) (*dnotifier, error) {
	runtime.LockOSThread()
	var set unix.Sigset_t
	set.Val[0] = 1<<(changeSignal-1) | 1<<(overflowSignal-1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &set, nil); err != nil {
		return nil, err
	}
	signals, err := unix.Signalfd(-1, &set, unix.SFD_CLOEXEC|unix.SFD_NONBLOCK)
	return &dnotifier{thread: int32(unix.Gettid()), signals: signals, stop: stop}, err
}

// watch asks for a signal whenever an open folder gets a new name, until the folder is closed.
func (n *dnotifier) watch(folder int) error {
	// The owner comes first: F_NOTIFY would otherwise aim at the whole process.
	owner := [2]int32{ownerThread, n.thread}
	_, _, errno := unix.Syscall(unix.SYS_FCNTL, uintptr(folder), unix.F_SETOWN_EX, uintptr(unsafe.Pointer(&owner)))
	if errno != 0 {
		return errno
	}
	if _, err := unix.FcntlInt(uintptr(folder), unix.F_SETSIG, int(changeSignal)); err != nil {
		return err
	}
	if _, err := unix.FcntlInt(uintptr(folder), unix.F_NOTIFY, dnCreate|dnMultishot); err != nil {
		return fmt.Errorf("%w (it needs CONFIG_DNOTIFY and the sysctl fs.dir-notify-enable=1)", err)
	}
	return nil
}

// anyFolder stands for changes that could not be told apart.
const anyFolder = -1

func (n *dnotifier) wait() (changed map[int]bool, stopped bool, err error) {
	changed = map[int]bool{}
	for len(changed) == 0 && !stopped {
		polled := []unix.PollFd{{Fd: int32(n.stop), Events: unix.POLLIN}, {Fd: int32(n.signals), Events: unix.POLLIN}}
		if _, err := unix.Poll(polled, -1); err != nil && !errors.Is(err, unix.EINTR) {
			return nil, false, err
		}
		stopped = polled[0].Revents != 0
		n.drain(changed)
	}
	return changed, stopped, nil
}

// drain gives up on telling folders apart if the queue is long, so that
// a flood of new files cannot bury the one that matters.
func (n *dnotifier) drain(changed map[int]bool) {
	var batch [32]unix.SignalfdSiginfo
	const size, maxBatches = int(unsafe.Sizeof(batch[0])), 64
	for range maxBatches {
		read, _ := unix.Read(n.signals, unsafe.Slice((*byte)(unsafe.Pointer(&batch)), len(batch)*size))
		for _, info := range batch[:max(read, 0)/size] {
			if unix.Signal(info.Signo) == changeSignal {
				changed[int(info.Fd)] = true
			} else {
				changed[anyFolder] = true
			}
		}
		if read < len(batch)*size {
			return
		}
	}
	changed[anyFolder] = true
}
