package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/backend/namespaces"
	"github.com/carrel-sandbox/carrel/internal/linux"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
	"github.com/carrel-sandbox/carrel/internal/linux/startlimit"
)

// The descriptors that bubblewrap starts with. The layout's inputs follow.
const (
	messagesFD = iota + 2
	requestsFD
	eventsFD
	binaryFD
	filterFD
	argumentsFD
	firstInputFD
)

// launch gathers what bubblewrap is started with. The first error sticks.
type launch struct {
	*layout
	// network is a descriptor of the network namespace, during withMounts.
	network int
	// opened are this process's own, to close once bubblewrap has its copies.
	opened []int
	err    error
	// sources holds the identity of each path that is bound.
	sources map[string]unix.Stat_t
	// messages is what bubblewrap and init say on stderr.
	messages *os.File
}

func newSandbox(spec *backend.Spec) (backend.Sandbox, error) {
	if err := namespaces.CheckGVisor(false); err != nil {
		return nil, err
	}
	found, err := findFor(spec)
	if err != nil {
		return nil, err
	}
	lockdown, err := namespaces.LockdownFor(spec, linux.Bubblewrap)
	if err != nil {
		return nil, err
	}
	l := &launch{layout: arrange(spec.Plan, found, firstInputFD), sources: map[string]unix.Stat_t{}}
	l.add("--seccomp", strconv.Itoa(filterFD))
	defer func() { l.messages.Close() }()
	init, err := pid1.Launch(l.start)
	if err != nil {
		return nil, err
	}
	stopWatching, err := init.WatchLauncher()
	if err != nil {
		init.Close()
		return nil, explainWatching(err)
	}
	defer stopWatching()
	sandbox := namespaces.New(spec, linux.NewSandbox(init, lockdown), explainLockdown)
	if err := l.finish(sandbox); err != nil {
		sandbox.Close()
		return nil, err
	}
	return sandbox, nil
}

// start takes init's ends of its two sockets, and returns bubblewrap's pid.
func (l *launch) start(requests, events int) (int, error) {
	defer func() {
		for _, fd := range l.opened {
			unix.Close(fd)
		}
	}()
	bpf, err := linux.BaseFilter(l.plan).Program(runtime.GOARCH)
	if err != nil {
		return 0, err
	}
	arguments, argumentsEnd, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer arguments.Close()
	defer argumentsEnd.Close()
	null := l.keep(unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0))
	files := []uintptr{
		null, null,
		messagesFD:  l.text(""),
		requestsFD:  uintptr(requests),
		eventsFD:    uintptr(events),
		binaryFD:    l.keep(unix.Open("/proc/self/exe", unix.O_PATH|unix.O_CLOEXEC, 0)),
		filterFD:    l.text(string(bpf)),
		argumentsFD: arguments.Fd(),
	}
	for _, in := range l.inputs {
		files = append(files, l.open(in))
	}
	// bubblewrap starts under the caller's limit, and needs some room of its own.
	if limit := startlimit.OpenFiles; limit > 0 && uint64(len(files))+32 > limit {
		return 0, fmt.Errorf("bubblewrap needs a descriptor for each of %d grants, and may have %d; "+
			"raise ulimit -n, or grant fewer", len(l.inputs), limit)
	}
	if l.err != nil {
		return 0, l.err
	}
	if kept, err := unix.FcntlInt(files[messagesFD], unix.F_DUPFD_CLOEXEC, 0); err == nil {
		l.messages = os.NewFile(uintptr(kept), "bubblewrap's messages")
	}
	args := []string{l.path, "--args", strconv.Itoa(argumentsFD), "--", fmt.Sprint("/proc/self/fd/", binaryFD), initArgument}
	// In a session of its own, so that Ctrl-C does not kill bubblewrap before the command hears of it.
	attributes := &syscall.ProcAttr{Dir: "/", Files: files, Sys: &syscall.SysProcAttr{Setsid: true}}
	pid, err := syscall.ForkExec(l.path, args, attributes)
	if err != nil {
		return 0, err
	}
	// bubblewrap waits for its arguments, so it has made no namespace yet. A setuid one is out of reach.
	_ = child.LimitProcessesOf(pid)
	arguments.Close()
	_, _ = argumentsEnd.WriteString(l.encoded()) // this fails only if bubblewrap has ended, and it will have said why
	return pid, nil
}

// keep takes the results of a call that opens a descriptor, and records them in opened or err.
func (l *launch) keep(fd int, err error) uintptr {
	l.err = cmp.Or(l.err, err)
	if err == nil {
		l.opened = append(l.opened, fd)
	}
	return uintptr(fd)
}

// text returns a file in memory that holds the text.
func (l *launch) text(text string) uintptr {
	fd := l.keep(unix.MemfdCreate("carrel", unix.MFD_CLOEXEC))
	if l.err == nil {
		_, l.err = unix.Pwrite(int(fd), []byte(text), 0)
	}
	return fd
}

func (l *launch) open(in input) uintptr {
	if in.source == "" {
		return l.text(in.text)
	}
	var stat unix.Stat_t
	fd, err := unix.Openat2(unix.AT_FDCWD, in.source, mounts.NoLinks)
	if err != nil {
		return l.keep(fd, fmt.Errorf("cannot open %s: %w", in.source, err))
	}
	l.keep(fd, nil)
	l.err = cmp.Or(l.err, unix.Fstat(fd, &stat))
	l.sources[in.target] = stat
	return uintptr(fd)
}

// explain goes by bubblewrap's own words, as its status is always 1.
func (l *launch) explain(err error) error {
	said, _ := io.ReadAll(io.NewSectionReader(l.messages, 0, 1024))
	if len(said) == 0 {
		return err
	}
	return explainMessage(string(said))
}

func explainMessage(text string) error {
	text = strings.TrimSpace(text)
	cause := errors.New(text)
	// A path in the message may be of an agent's choosing, so only the start counts.
	startsWith := func(starts ...string) bool {
		return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(text, "bwrap: "+start) })
	}
	switch {
	case strings.Contains(text, "ENOSPC") && !hostcheck.NamespacesOff():
	case startsWith("No permissions to creat", "Creating new namespace failed"):
		return backend.Unavailable{
			Cause:  errors.New("bwrap cannot make a user namespace"),
			Remedy: hostcheck.NamespaceRemedy(),
		}
	case startsWith("Can't mount proc", "Can't mount /proc"):
		return backend.Unavailable{Cause: cause, Remedy: hostcheck.ProcRemedy}
	case startsWith("open /proc/") && hostcheck.HasForeignProc():
		return backend.Unavailable{
			Cause:  fmt.Errorf("%w, since /proc here is that of another pid namespace", cause),
			Remedy: "use the native backend",
		}
	case startsWith("setting up uid map", "loopback:", "Failed to make / slave"):
		return backend.Unavailable{
			Cause:  cause,
			Remedy: "install your distribution's AppArmor profile for bubblewrap (bwrap-userns-restrict)",
		}
	}
	return cause
}

func explainWatching(err error) error {
	cause := fmt.Errorf("cannot follow bubblewrap: %w", err)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		return backend.Unavailable{Cause: cause, Remedy: "allow that call in the container's seccomp profile"}
	}
	return cause
}

func explainLockdown(err error) error {
	if failure, ok := errors.AsType[*forkexec.Error](err); ok && failure.Action == mounts.EnterAction {
		return backend.Unavailable{Cause: err, Remedy: "nested needs capabilities that this host's bubblewrap " +
			"does not pass on: install the AppArmor profile that `carrel doctor` prints"}
	}
	return err
}

// encoded is what --args reads.
func (l *layout) encoded() string { return strings.Join(slices.Concat(l.options...), "\x00") + "\x00" }
