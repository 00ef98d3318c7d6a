package limits

import (
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// contents gives nothing for a file that is gone, as those of /proc may be at any time.
func contents(path string) string {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var text strings.Builder
	for buffer := make([]byte, 4096); ; {
		n, _ := unix.Read(fd, buffer)
		if n <= 0 {
			return text.String()
		}
		text.Write(buffer[:n])
	}
}

// field returns the number on the line that starts with name, or 0.
func field(text, name string) int64 {
	for line := range strings.Lines(text) {
		if rest, found := strings.CutPrefix(line, name); found {
			number, _ := strconv.ParseInt(strings.TrimSpace(strings.TrimSuffix(rest, " kB\n")), 10, 64)
			return number
		}
	}
	return 0
}

// numbers leaves out the 0 that stands for a process of another pid namespace.
func numbers(text string) (all []int) {
	for word := range strings.FieldsSeq(text) {
		if number, _ := strconv.Atoi(word); number > 0 {
			all = append(all, number)
		}
	}
	return all
}

// process is a process or a thread, as /proc shows it.
type process int

func (p process) path(name string) string { return fmt.Sprintf("/proc/%d/%s", p, name) }
func (p process) read(name string) string { return contents(p.path(name)) }
func (p process) threads() int64          { return field(p.read("status"), "Threads:") }

func (p process) list(name string) []string {
	folder, err := os.Open(p.path(name))
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(-1) // it has ended
	return names
}

// member is a process of the sandbox.
type member struct {
	parent process
	// tasks are its threads, the first of which can end before the rest.
	tasks []process
}

// descendants finds every process of the sandbox, since init adopts all orphans.
func descendants(init int) iter.Seq[member] {
	return func(yield func(member) bool) {
		type edge struct{ parent, child process }
		seen := map[int]bool{}
		for queue := []edge{{0, process(init)}}; len(queue) > 0; queue = queue[1:] {
			m, self := member{parent: queue[0].parent}, queue[0].child
			for _, task := range numbers(strings.Join(self.list("task"), " ")) {
				m.tasks = append(m.tasks, process(task))
				for _, child := range numbers(self.read(fmt.Sprintf("task/%d/children", task))) {
					if !seen[child] {
						seen[child], queue = true, append(queue, edge{process(task), process(child)})
					}
				}
			}
			if m.parent != 0 && len(m.tasks) > 0 && !yield(m) {
				return
			}
		}
	}
}

// Beside an rlimit, the count is mostly for the log.
const processesPause, pauseBesideRlimit = 50 * time.Millisecond, 500 * time.Millisecond

// limitProcesses does without a cgroup. The count runs even beside an rlimit,
// from which the kernel exempts a user who is root outside this namespace.
func (l *Limiter) limitProcesses(limit Limit) (Mechanism, error) {
	init := l.target.Init
	count := func() (tasks int64) {
		for m := range descendants(init) {
			if tasks += int64(len(m.tasks)); tasks > limit.Amount {
				break
			}
		}
		return tasks
	}
	// Without namespaces the rlimit would count all of the user's processes.
	refusesForks, met := l.target.Scratch == "" && os.Getuid() != 0 && countsByNamespace(), false
	l.pollers = append(l.pollers, func() (*Violation, time.Duration) {
		tasks := count()
		// A count takes time, and may hold both a process and the one that came after it.
		if tasks > limit.Amount && count() > limit.Amount {
			return &Violation{limit, "it had more than " + limit.Setting.Value + " processes and threads"}, 0
		}
		if !refusesForks {
			return nil, processesPause
		}
		if !met && tasks == limit.Amount {
			met = true
			l.target.Reached(limit)
		}
		return nil, pauseBesideRlimit
	})
	if !refusesForks {
		return Polling, nil
	}
	// init counts too. One that has a Go runtime would die for want of a thread, so it keeps room.
	own := process(init).threads()
	soft, hard := limit.Amount+own, limit.Amount+own+4*(own-1)
	l.kernel.afterStart = append(l.kernel.afterStart, func() error {
		var now unix.Rlimit
		if err := unix.Prlimit(init, unix.RLIMIT_NPROC, nil, &now); err != nil {
			return err
		}
		return unix.Prlimit(init, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: now.Max, Max: now.Max}, nil)
	})
	return Rlimit, lower(init, unix.RLIMIT_NPROC, soft, hard)
}

// countsByNamespace reports whether RLIMIT_NPROC counts within a user namespace, as it has since Linux 5.14.
func countsByNamespace() bool {
	var system unix.Utsname
	var major, minor int
	_ = unix.Uname(&system) // it cannot fail
	_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	return slices.Compare([]int{major, minor}, []int{5, 14}) >= 0
}
