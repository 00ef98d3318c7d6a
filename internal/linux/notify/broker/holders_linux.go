package broker

import (
	"iter"
	"os"
	"strconv"
	"strings"
)

// holders are the processes of the sandbox.
type holders struct{ init int }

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
