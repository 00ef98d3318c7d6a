package limits

import (
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	minMemoryPause, maxMemoryPause = 20 * time.Millisecond, 500 * time.Millisecond
	// growth is about how many bytes a command can fill in a nanosecond.
	growth = 2
	// inodeCost is about what the kernel keeps for each file of a tmpfs.
	inodeCost = 1024
)

// memoryPoller does without a cgroup. No rlimit would do: they count address space,
// of which Go, Java and Node reserve far more than they use, and by process.
func (l *Limiter) memoryPoller(limit Limit) poller {
	return func() (*Violation, time.Duration) {
		// The quick count is never too low. An exact one can be too high, if processes fork or end under it.
		used := l.memoryInUse(limit.Amount, false)
		for range 2 {
			if used > limit.Amount {
				used = l.memoryInUse(limit.Amount, true)
			}
		}
		if used > limit.Amount {
			return tooMuchMemory(limit), 0
		}
		return nil, min(max(time.Duration((limit.Amount-used)/growth), minMemoryPause), maxMemoryPause)
	}
}

// memoryInUse counts what the kernel cannot take back, until that is more than enough.
// Unless it is exact, it counts a shared page for each process that has it.
func (l *Limiter) memoryInUse(enough int64, exact bool) (used int64) {
	var stored files
	// devices are the filesystems that are counted whole.
	var devices []uint64
	for _, folder := range l.target.Private {
		var filesystem unix.Statfs_t
		var stat unix.Stat_t
		if fd := int(folder.Fd()); unix.Fstatfs(fd, &filesystem) == nil && unix.Fstat(fd, &stat) == nil && !slices.Contains(devices, stat.Dev) {
			devices = append(devices, stat.Dev)
			used += int64(filesystem.Blocks-filesystem.Bfree)*filesystem.Bsize + int64(filesystem.Files-filesystem.Ffree)*inodeCost
		}
	}
	inMemory := []string{"/memfd:"}
	var filesystem unix.Statfs_t
	if scratch := string(l.target.Scratch); unix.Statfs(scratch, &filesystem) == nil && filesystem.Type == unix.TMPFS_MAGIC {
		stored.walk(scratch, enough)
		inMemory = append(inMemory, scratch+"/")
	}
	var tasks []process
	for m := range descendants(l.target.Init) {
		task, status := m.living()
		if task.addDeleted(&stored, inMemory...); !exact {
			used += resident(status)
		} else if !sharesMemory(task, m.parent) {
			tasks = append(tasks, task)
		}
	}
	listed, bytes := segments(l.target.Segments)
	used += stored.bytes + bytes
	counted := func(file inode, name string) bool {
		// A segment's inode number is its id. Those of an inner IPC namespace are not listed.
		return stored.seen[file] || slices.Contains(devices, file.device) || strings.HasPrefix(name, "/SYSV") && listed[file.number]
	}
	for i := 0; i < len(tasks) && used <= enough; i++ {
		used += tasks[i].share(counted)
	}
	return used
}

// segments counts System V shared memory, which stays when no process maps it.
func segments(list *os.File) (ids map[uint64]bool, bytes int64) {
	if list == nil {
		return nil, 0
	}
	ids = map[uint64]bool{}
	text, _ := io.ReadAll(io.NewSectionReader(list, 0, math.MaxInt64)) // a kernel without them has no list
	for line := range strings.Lines(string(text)) {
		const id, rss, swap = 1, 14, 15
		if columns := strings.Fields(line); len(columns) > swap && columns[id] != "shmid" {
			ids[uint64(field(columns[id], ""))] = true
			bytes += field(columns[rss], "") + field(columns[swap], "")
		}
	}
	return ids, bytes
}

// living returns a thread that has not ended. One that has shows no memory and no descriptors.
func (m member) living() (task process, status string) {
	for _, task = range m.tasks {
		if status = task.read("status"); strings.Contains(status, "\nRssAnon:") {
			break
		}
	}
	return task, status
}

func resident(status string) int64 {
	return 1024 * (field(status, "RssAnon:") + field(status, "RssShmem:") + field(status, "VmSwap:") + field(status, "VmPTE:") + field(status, "HugetlbPages:"))
}

// sharesMemory is true between a vfork and its exec.
func sharesMemory(a, b process) bool {
	const kcmpVM = 1
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), kcmpVM, 0, 0, 0)
	return errno == 0 && order == 0
}

// share returns a process's part of the pages that it maps, less those of files that are counted already.
func (p process) share(counted func(file inode, name string) bool) int64 {
	status, rollup := p.read("status"), p.read("smaps_rollup")
	if !strings.Contains(rollup, "\nPss_Anon:") {
		return resident(p.read("status")) // a process can close its maps, but not its status
	}
	shared := field(rollup, "Pss_Shmem:")
	if shared > 0 {
		var skip bool
		for line := range strings.Lines(p.read("smaps")) {
			var span, rights, offset, path string
			var major, minor uint32
			var number uint64
			if name, _, _ := strings.Cut(line, " "); name == "Pss:" && skip {
				shared -= field(line, name)
			} else if !strings.HasSuffix(name, ":") {
				_, _ = fmt.Sscanf(line, "%s %s %s %x:%x %d %s", &span, &rights, &offset, &major, &minor, &number, &path)
				skip = strings.HasSuffix(rights, "s") && counted(inode{unix.Mkdev(major, minor), number}, path)
			}
		}
	}
	return 1024 * (field(rollup, "Pss_Anon:") + max(shared, 0) + field(rollup, "SwapPss:") + field(status, "VmPTE:") + field(status, "HugetlbPages:"))
}

// addDeleted adds the files that only a descriptor keeps, and whose names started with a prefix.
func (p process) addDeleted(to *files, prefixes ...string) {
	for _, fd := range p.list("fd") {
		path := p.path("fd/" + fd)
		name, _ := os.Readlink(path) // it was closed
		if strings.HasSuffix(name, " (deleted)") && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			if info, err := os.Stat(path); err == nil {
				to.add(info)
			}
		}
	}
}

func (l *Limiter) addDeleted(to *files, folder string) {
	for m := range descendants(l.target.Init) {
		task, _ := m.living()
		task.addDeleted(to, folder+"/")
	}
}

func tooMuchMemory(limit Limit) *Violation {
	return &Violation{limit, "it needed more than " + limit.Setting.Value + " of memory"}
}
