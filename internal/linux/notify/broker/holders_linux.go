package broker

import (
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// holders finds out what the sandbox still has open. The broker is not told of a close,
// and its own copy of a descriptor keeps the file alive.
type holders struct {
	init int

	mutex sync.Mutex
	// lastSeen has, for the name of each socket, an entry of /proc that led to it.
	lastSeen map[string]string
}

// passes is how often to look for a file before it counts as closed. One that
// moves to another number or process may slip past a single pass.
const passes = 2

// holds reports whether a process of the sandbox has a socket open.
func (h *holders) holds(inode uint64) bool { return len(h.closed([]uint64{inode})) == 0 }

// closed returns those of some sockets that no process of the sandbox has open.
func (h *holders) closed(inodes []uint64) []uint64 {
	nameOf := func(inode uint64) string { return "socket:[" + strconv.FormatUint(inode, 10) + "]" }
	h.mutex.Lock()
	defer h.mutex.Unlock()
	missing := slices.DeleteFunc(slices.Clone(inodes), func(inode uint64) bool {
		name, _ := os.Readlink(h.lastSeen[nameOf(inode)])
		return name == nameOf(inode)
	})
	for pass := 0; pass < passes && len(missing) > 0; pass++ {
		h.lastSeen = map[string]string{}
		for entry, name := range h.descriptors() {
			if strings.HasPrefix(name, "socket:") {
				h.lastSeen[name] = entry
			}
		}
		missing = slices.DeleteFunc(missing, func(inode uint64) bool { return h.lastSeen[nameOf(inode)] != "" })
	}
	return missing
}

// processes yields, for each process of the sandbox, the folders in /proc of its threads.
func (h *holders) processes() iter.Seq[[]string] {
	return func(yield func(threads []string) bool) {
		for queue := []string{strconv.Itoa(h.init)}; len(queue) > 0; queue = queue[1:] {
			tasks := "/proc/" + queue[0] + "/task/"
			threads := namesIn(tasks)
			for i, thread := range threads {
				threads[i] = tasks + thread
				queue = append(queue, strings.Fields(infoAbout(threads[i]+"/children"))...)
			}
			if queue[0] != strconv.Itoa(h.init) && !yield(threads) {
				return
			}
		}
	}
}

// descriptors yields the entry in /proc of each descriptor in the sandbox, and the name that it links to.
func (h *holders) descriptors() iter.Seq2[string, string] {
	return func(yield func(entry, name string) bool) {
		for threads := range h.processes() {
			for _, entry := range descriptorsOf(threads) {
				name, err := os.Readlink(entry)
				if err == nil && !yield(entry, name) {
					return
				}
			}
		}
	}
}

// descriptorsOf asks one thread, since they share their descriptors. The first may have exited.
func descriptorsOf(threads []string) (entries []string) {
	for _, thread := range threads {
		for _, number := range namesIn(thread + "/fd") {
			entries = append(entries, thread+"/fd/"+number)
		}
		if len(entries) > 0 {
			break
		}
	}
	return entries
}

// HasCallers reports whether any process of the sandbox is neither stopped nor dead, and so may need the broker.
func (b *Broker) HasCallers() bool {
	for threads := range b.holders.processes() {
		for _, thread := range threads {
			_, state, found := strings.Cut(infoAbout(thread+"/status"), "\nState:\t")
			if found && !strings.ContainsAny(state[:1], "TZX") {
				return true
			}
		}
	}
	return false
}

// infoAbout reads a file of /proc. It is empty if the descriptor or its process has gone.
func infoAbout(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// namesIn is empty for a process that has gone.
func namesIn(path string) []string {
	folder, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0)
	return names
}
