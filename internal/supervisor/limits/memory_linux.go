package limits

import (
	"errors"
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
	maxMemoryPause = 500 * time.Millisecond
	// growth is about how many bytes a command can fill in a nanosecond.
	growth = 2
	// inodeCost is about what the kernel keeps for each file of a tmpfs.
	inodeCost = 1024
)

// timeToFill is how soon a command could have used this much more memory.
func timeToFill(bytes int64) time.Duration { return time.Duration(bytes / growth) }

func tooMuchMemory(limit Limit) string {
	return "it needed more than " + limit.Setting.Value + " of memory"
}

// pollMemory does without a cgroup. No rlimit would do: they apply to one process each,
// and count address space, of which Go, Java and Node reserve far more than they use.
func (l *Limiter) pollMemory(limit Limit) {
	l.addPoller(func(uint64) (*Violation, time.Duration) {
		// The quick count is never too low. An exact one can be too high, if processes fork or end meanwhile.
		used := l.memoryInUse(limit.Amount, false)
		for range 2 {
			if used > limit.Amount {
				used = l.memoryInUse(limit.Amount, true)
			}
		}
		if used > limit.Amount {
			return l.blame(limit, tooMuchMemory(limit), l.memoryByCommand), 0
		}
		return nil, min(timeToFill(limit.Amount-used), maxMemoryPause)
	})
}

// memoryInUse counts what the kernel cannot reclaim, until that is more than enough.
// Unless it is exact, it counts a shared page for each process that maps it.
func (l *Limiter) memoryInUse(enough int64, exact bool) int64 {
	used, devices := l.tmpfsInUse()

	var stored files
	inMemory := []string{memfdPrefix}
	if scratch := string(l.target.Scratch); isTmpfs(scratch) {
		stored.walk(scratch, enough)
		inMemory = append(inMemory, scratch+"/")
	}
	var tasks []process
	for m := range descendants(l.target.Init) {
		task, status := m.living()
		task.addDeleted(&stored, inMemory...)
		if !exact {
			used += resident(status)
		} else if !sharesMemory(task, m.parent) {
			tasks = append(tasks, task)
		}
	}
	listed, inSegments := segments(l.target.Segments)
	used += stored.bytes + inSegments

	counted := func(file inode, name string) bool {
		// A segment's inode number is its id. Those of an inner IPC namespace are not listed.
		isListedSegment := strings.HasPrefix(name, "/SYSV") && listed[file.number]
		return isListedSegment || stored.seen[file] || slices.Contains(devices, file.device)
	}
	for i := 0; i < len(tasks) && used <= enough; i++ {
		used += tasks[i].share(counted)
	}
	return used
}

// memfdPrefix starts the name that /proc gives to a memfd.
const memfdPrefix = "/memfd:"

// memoryByCommand returns what killing each command would free. Files and System V segments are no command's.
func (l *Limiter) memoryByCommand() shares {
	use := shares{}
	var memfds files
	counted := func(file inode, _ string) bool { return memfds.seen[file] }
	for m := range descendants(l.target.Init) {
		task, _ := m.living()
		if sharesMemory(task, m.parent) {
			continue
		}
		before := memfds.bytes
		task.addDeleted(&memfds, memfdPrefix)
		use[l.commandOf(m)] += memfds.bytes - before + task.share(counted)
	}
	return use
}

// tmpfsInUse returns what the private folders take, and their filesystems' device numbers.
func (l *Limiter) tmpfsInUse() (used int64, devices []uint64) {
	for _, folder := range l.target.Private {
		var filesystem unix.Statfs_t
		var stat unix.Stat_t
		fd := int(folder.Fd())
		err := errors.Join(unix.Fstatfs(fd, &filesystem), unix.Fstat(fd, &stat))
		if err != nil || slices.Contains(devices, stat.Dev) {
			continue
		}
		devices = append(devices, stat.Dev)
		used += int64(filesystem.Blocks-filesystem.Bfree) * filesystem.Bsize
		used += int64(filesystem.Files-filesystem.Ffree) * inodeCost
	}
	return used, devices
}

func isTmpfs(path string) bool {
	var filesystem unix.Statfs_t
	err := unix.Statfs(path, &filesystem)
	return err == nil && filesystem.Type == unix.TMPFS_MAGIC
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

// resident returns all the memory of a process that is not backed by a file, from its /proc/PID/status.
func resident(status string) (bytes int64) {
	for _, name := range []string{"RssAnon:", "RssShmem:", "VmSwap:", "VmPTE:", "HugetlbPages:"} {
		bytes += 1024 * field(status, name)
	}
	return bytes
}

// sharesMemory is true between a vfork and its exec.
func sharesMemory(a, b process) bool {
	const kcmpVM = 1
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), kcmpVM, 0, 0, 0)
	return errno == 0 && order == 0
}

// share returns a process's part of the pages that it maps, less those of files that are counted already.
func (p process) share(counted func(file inode, name string) bool) int64 {
	status := p.read("status")
	rollup := p.read("smaps_rollup")
	if !strings.Contains(rollup, "\nPss_Anon:") {
		return resident(p.read("status")) // a process can make its maps unreadable, but not its status
	}
	shared := field(rollup, "Pss_Shmem:")
	if shared > 0 {
		shared = max(0, shared-p.shareOfFiles(counted))
	}
	own := field(rollup, "Pss_Anon:") + field(rollup, "SwapPss:")
	return 1024 * (own + shared + field(status, "VmPTE:") + field(status, "HugetlbPages:"))
}

// shareOfFiles returns, in KiB, a process's part of the shared mappings of some files.
func (p process) shareOfFiles(wanted func(file inode, name string) bool) (total int64) {
	isWanted := false
	for line := range strings.Lines(p.read("smaps")) {
		first, _, _ := strings.Cut(line, " ")
		switch {
		case first == "Pss:" && isWanted:
			total += field(line, first)
		case !strings.HasSuffix(first, ":"): // a mapping's heading
			var span, rights, offset, path string
			var major, minor uint32
			var number uint64
			_, _ = fmt.Sscanf(line, "%s %s %s %x:%x %d %s", &span, &rights, &offset, &major, &minor, &number, &path)
			isWanted = strings.HasSuffix(rights, "s") && wanted(inode{unix.Mkdev(major, minor), number}, path)
		}
	}
	return total
}
