package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/backend/namespaces"
	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
	"github.com/carrel-sandbox/carrel/internal/linux/startlimit"
)

// The descriptors that bubblewrap starts with. The layout's inputs follow, and then the command's files.
const (
	messagesFD = iota + 2
	controlFD
	socketsFD
	ordersFD
	binaryFD
	filterFD
	argumentsFD
	pauseFD
	firstInputFD
)

// maxArguments is bubblewrap's own limit.
const maxArguments = 9000

// launch gathers what bubblewrap is started with. The first error sticks.
type launch struct {
	*layout
	// opened are this process's own, to close once bubblewrap has its copies.
	opened []int
	err    error
	// sources holds the identity of each path that is bound.
	sources map[string]unix.Stat_t
	// messages is what bubblewrap and init say on stderr.
	messages *os.File
	// pause is the line on which init waits for its mounts to be finished, if it does.
	pause *os.File
}

func newBox(spec *backend.Spec) (backend.Box, error) {
	found, err := findFor(spec)
	if err != nil {
		return nil, err
	}
	if err := namespaces.Check(spec.Plan); err != nil {
		return nil, err
	}
	l := &launch{layout: arrange(spec.Plan, found, firstInputFD), sources: map[string]unix.Stat_t{}}
	if l.add("--seccomp", strconv.Itoa(filterFD)); len(slices.Concat(l.options...)) > maxArguments-8 {
		// The limit is beside the point on a host where bubblewrap cannot work at all.
		said, _ := exec.Command(l.path, "--unshare-user", "--unshare-pid", "--proc", "/proc", "/").CombinedOutput()
		if refusal := explainMessage(string(said)); errors.As(refusal, new(backend.Unavailable)) {
			return nil, refusal
		}
		return nil, fmt.Errorf("the profile needs more than bubblewrap's %d arguments; grant fewer, larger folders", maxArguments)
	}
	process, ends, err := pid1.NewProcess(namespaces.GatewaySockets)
	if err != nil {
		return nil, err
	}
	pid, err := l.start(spec, ends)
	defer l.pause.Close()
	if err != nil {
		process.Close()
		l.messages.Close()
		return nil, err
	}
	process.Started(pid)
	if l.pause != nil {
		if err := l.finishDuringPause(); err != nil {
			l.pause.Close()
			process.Close()
			l.messages.Close()
			return nil, err
		}
	}
	return &namespaces.Box{Process: process, Spec: spec, Explain: l.explain, Inspect: l.onReady}, nil
}

func (l *launch) onReady(live mounts.Live) error {
	if l.messages.Close(); l.pause != nil {
		return nil // the mounts were inspected then
	}
	return l.inspect(live)
}

func (l *launch) start(spec *backend.Spec, ends [2]int) (int, error) {
	defer func() {
		for _, fd := range l.opened {
			unix.Close(fd)
		}
	}()
	bpf, err := namespaces.Filter(spec.Plan).Program(runtime.GOARCH)
	if err != nil {
		return 0, err
	}
	messages := l.text("")
	null := l.keep(unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0))
	files := []uintptr{
		null, null, messagesFD: messages, controlFD: uintptr(ends[0]), socketsFD: uintptr(ends[1]),
		binaryFD: l.keep(unix.Open("/proc/self/exe", unix.O_PATH|unix.O_CLOEXEC, 0)), filterFD: l.text(string(bpf)), argumentsFD: l.text(l.encoded()),
		pauseFD: null,
	}
	if pauses(spec.Plan) {
		files[pauseFD] = l.keep(l.openPause())
	}
	for _, in := range l.inputs {
		files = append(files, l.open(in))
	}
	o := ordersFor(spec)
	for i, file := range o.Files {
		if file.Source == backend.FromHost {
			o.Files[i].HostFD, files = len(files), append(files, uintptr(file.HostFD))
		}
	}
	// bubblewrap starts under the caller's limit, and needs some room of its own.
	if limit := startlimit.OpenFiles; limit > 0 && uint64(len(files))+32 > limit {
		return 0, fmt.Errorf("bubblewrap needs a descriptor for each of %d grants, and may have %d; raise ulimit -n, or grant fewer", len(l.inputs), limit)
	}
	if files[ordersFD] = l.text(o.encode()); l.err != nil {
		return 0, l.err
	}
	if kept, err := unix.FcntlInt(messages, unix.F_DUPFD_CLOEXEC, 0); err == nil {
		l.messages = os.NewFile(uintptr(kept), "bubblewrap's messages")
	}
	args := []string{l.path, "--args", strconv.Itoa(argumentsFD), "--", fmt.Sprint("/proc/self/fd/", binaryFD), initArgument}
	// In a session of its own, so that Ctrl-C does not kill bubblewrap before the command hears of it.
	return syscall.ForkExec(l.path, args, &syscall.ProcAttr{Dir: "/", Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
}

func (l *launch) keep(fd int, err error) uintptr {
	if l.err = cmp.Or(l.err, err); err == nil {
		l.opened = append(l.opened, fd)
	}
	return uintptr(fd)
}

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
	defer l.messages.Close()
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
		return backend.Unavailable{Cause: errors.New("bwrap cannot make a user namespace"), Mend: hostcheck.NamespaceRemedy()}
	case startsWith("Can't mount proc", "Can't mount /proc"):
		return backend.Unavailable{Cause: cause, Mend: hostcheck.ProcRemedy}
	case strings.HasPrefix(text, "cannot "+mounts.EnterAction):
		return backend.Unavailable{Cause: cause, Mend: "nested needs capabilities that this host's bubblewrap does not pass on: install the AppArmor profile that `carrel doctor` prints"}
	case startsWith("setting up uid map", "loopback:", "Failed to make / slave"):
		return backend.Unavailable{Cause: cause, Mend: "install your distribution's AppArmor profile for bubblewrap (bwrap-userns-restrict)"}
	}
	return cause
}

// encoded is what --args reads.
func (l *layout) encoded() string { return strings.Join(slices.Concat(l.options...), "\x00") + "\x00" }
