// Package usage measures what the process trees of sandboxes use, from outside.
// One listing of the host's processes serves any number of sandboxes.
package usage

import "time"

// Usage is what one process tree uses.
type Usage struct {
	// CPU is the processor time so far, that of ended and reaped processes included.
	CPU time.Duration
	// Memory is the sum of the resident sets, in bytes. A page that processes share counts for each.
	Memory    int64
	Processes int
	// Newest is the name of the process that started last. The process chose it: escape it before showing it.
	Newest string
}

type process struct {
	pid, parent int
	name        string
	// started orders processes by their start.
	started int64
	cpu     time.Duration
	memory  int64
}

// Table is the host's processes at one moment.
type Table struct {
	byPID    map[int]process
	children map[int][]int
}

// Read lists the host's processes.
func Read() (Table, error) {
	all, err := processes()
	t := Table{byPID: map[int]process{}, children: map[int][]int{}}
	for _, p := range all {
		t.byPID[p.pid] = p
		t.children[p.parent] = append(t.children[p.parent], p.pid)
	}
	return t, err
}

// Below returns the usage of a sandbox whose first process is root. That process is carrel's own,
// so only its processor time counts, which has that of the children that it has reaped.
func (t Table) Below(root int) Usage {
	if _, exists := t.byPID[root]; !exists {
		return Usage{}
	}
	total := Usage{CPU: t.byPID[root].cpu}
	var newest process
	// The listing is not atomic, so a reused pid could make a circle.
	seen := map[int]bool{root: true}
	for pending := append([]int(nil), t.children[root]...); len(pending) > 0; pending = pending[1:] {
		p := t.byPID[pending[0]]
		if seen[p.pid] {
			continue
		}
		seen[p.pid] = true
		pending = append(pending, t.children[p.pid]...)
		total.CPU += p.cpu
		total.Memory += p.memory
		total.Processes++
		if p.started >= newest.started {
			newest = p
		}
	}
	total.Newest = newest.name
	return total
}
