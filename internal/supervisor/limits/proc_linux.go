package limits

import (
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// contents returns nothing for a file that is gone, as those of /proc may be at any time.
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
	pid process
	// parent is the thread that forked it.
	parent process
	// tasks are its threads, the first of which can end before the rest.
	tasks []process
}

// descendants finds every process of the sandbox but init, since init adopts all orphans.
func descendants(init int) iter.Seq[member] {
	return func(yield func(member) bool) {
		seen := map[int]bool{}
		for queue := []member{{pid: process(init)}}; len(queue) > 0; queue = queue[1:] {
			m := queue[0]
			for _, task := range numbers(strings.Join(m.pid.list("task"), " ")) {
				m.tasks = append(m.tasks, process(task))
				for _, child := range numbers(m.pid.read(fmt.Sprintf("task/%d/children", task))) {
					if !seen[child] {
						seen[child] = true
						queue = append(queue, member{pid: process(child), parent: process(task)})
					}
				}
			}
			if m.parent != 0 && len(m.tasks) > 0 && !yield(m) {
				return
			}
		}
	}
}

// hasProcesses reports whether the sandbox has any process but init. It does not go by
// descendants, which can miss a process that keeps forking and exiting: that leaves
// init a child at every moment, if only a zombie.
func (l *Limiter) hasProcesses() bool {
	init := process(l.target.Init)
	return slices.ContainsFunc(init.list("task"), func(task string) bool {
		return init.read("task/"+task+"/children") != ""
	})
}

// commandOf returns 0 for a helper of the backend's own, which has an id beyond those of the commands.
func (l *Limiter) commandOf(m member) uint64 {
	command := l.target.Commands.CommandOf(int(m.pid))
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if command > l.newest {
		return 0
	}
	return command
}

// living returns a thread that has not ended. One that has shows no memory and no descriptors.
func (m member) living() (task process, status string) {
	for _, task = range m.tasks {
		status = task.read("status")
		if strings.Contains(status, "\nRssAnon:") {
			break
		}
	}
	return task, status
}

// addDeleted adds the files that only a descriptor keeps, and whose names started with a prefix.
func (p process) addDeleted(to *files, prefixes ...string) {
	for _, fd := range p.list("fd") {
		link := p.path("fd/" + fd)
		name, _ := os.Readlink(link) // it was closed
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		if !strings.HasSuffix(name, " (deleted)") || !slices.ContainsFunc(prefixes, hasPrefix) {
			continue
		}
		if info, err := os.Stat(link); err == nil {
			to.add(info)
		}
	}
}

func (l *Limiter) addDeleted(to *files, folder string) {
	for m := range descendants(l.target.Init) {
		task, _ := m.living()
		task.addDeleted(to, folder+"/")
	}
}

// writtenByCommand returns the size of the files in a folder that each command has open for writing.
func (l *Limiter) writtenByCommand(folder string) shares {
	use := shares{}
	for m := range descendants(l.target.Init) {
		var written files
		task, _ := m.living()
		for _, fd := range task.list("fd") {
			link := task.path("fd/" + fd)
			name, _ := os.Readlink(link) // it was closed
			if !strings.HasPrefix(name, folder+"/") || !isOpenForWriting(link) {
				continue
			}
			if info, err := os.Stat(link); err == nil {
				written.add(info)
			}
		}
		use[l.commandOf(m)] += written.bytes
	}
	return use
}

// isOpenForWriting reads the mode of a link in /proc/PID/fd, which shows how the file was opened.
func isOpenForWriting(link string) bool {
	info, err := os.Lstat(link)
	return err == nil && info.Mode()&0o200 != 0
}
