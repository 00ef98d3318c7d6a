package forkexec

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A fork copies the page table of all that the program has, at some 30 ms for
// each GiB, and the program stands still meanwhile. So a large heap is left out,
// but for the pages that the child will use.

// isLarge reports whether this program holds enough memory for that to pay.
func isLarge() bool {
	const threshold = 48 << 20
	fd, err := unix.Open("/proc/self/statm", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var text [128]byte
	_, _ = unix.Read(fd, text[:])
	_, rest, _ := strings.Cut(string(text[:]), " ")
	resident, _, _ := strings.Cut(rest, " ")
	pages, _ := strconv.Atoi(resident)
	return pages*os.Getpagesize() > threshold
}

// Memory is a piece of the heap that a fork uses.
type Memory struct{ from, to uintptr }

// MemoryOf returns the memory of *p. What that points to is not included.
func MemoryOf[T any](p *T) Memory {
	return Memory{uintptr(unsafe.Pointer(p)), uintptr(unsafe.Pointer(p)) + unsafe.Sizeof(*p)}
}

// Memory returns what an argument points to.
func (a Arg) Memory() Memory {
	return Memory{uintptr(a.pointer), uintptr(a.pointer) + max(a.number, unsafe.Sizeof(int32(0)))}
}

// Keep notes memory that a call reaches through a pointer within one of its arguments.
func (l *List) Keep(memory Memory) { l.kept = append(l.kept, memory) }

func (l *List) memory() []Memory {
	all := append([]Memory{MemoryOf(l)}, l.kept...)
	for i := range l.calls {
		c := &l.calls[i]
		if all = append(all, MemoryOf(c)); c.result != nil {
			all = append(all, MemoryOf(c.result))
		}
		for _, arg := range c.args {
			if arg.pointer != nil {
				all = append(all, arg.Memory())
			}
		}
	}
	return all
}

// Lean calls fork, which calls Fork. Unless wholeHeap is set, the child may have
// no more of the heap than its stack and what the lists need.
func Lean(fork func(wholeHeap bool), lists ...*List) {
	if !isLarge() {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		fork(true)
		return
	}
	var needed []Memory
	for _, list := range lists {
		needed = append(needed, list.memory()...)
	}
	heap, pages := heapAround(needed[0].from), wholePages(needed)
	// Every other fork of this program's takes this lock, and would miss the heap.
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	defer heap.advise(unix.MADV_DOFORK)
	heap.advise(unix.MADV_DONTFORK)
	if slices.ContainsFunc(pages, func(m Memory) bool { return !m.advise(unix.MADV_DOFORK) }) {
		heap.advise(unix.MADV_DOFORK)
	}
	fork(false)
}

//go:nosplit
//go:norace
func (m Memory) advise(advice uintptr) bool {
	_, _, errno := syscall.RawSyscall6(unix.SYS_MADVISE, m.from, m.to-m.from, advice, 0, 0, 0)
	return errno == 0
}

// largestPage is that of any kernel that carrel runs on.
const largestPage = 64 << 10

// keepStack must be called with no chance for the stack to move before the fork.
//
//go:nosplit
//go:norace
func keepStack() {
	var onStack byte
	here := uintptr(unsafe.Pointer(&onStack))
	Memory{(here - StackInUse) &^ (largestPage - 1), here + StackInUse}.advise(unix.MADV_DOFORK)
}

// wholePages rounds pieces of memory out, and joins those that touch.
func wholePages(pieces []Memory) (pages []Memory) {
	size := uintptr(os.Getpagesize())
	slices.SortFunc(pieces, func(a, b Memory) int { return cmp.Compare(a.from, b.from) })
	for _, piece := range pieces {
		from, to := piece.from&-size, (piece.to+size-1)&-size
		if last := len(pages) - 1; last >= 0 && from <= pages[last].to {
			pages[last].to = max(pages[last].to, to)
		} else {
			pages = append(pages, Memory{from, to})
		}
	}
	return pages
}

// heapAround returns the unbroken run of mappings that holds an address. Go's
// heap is one such run, far from all else, and is never unmapped.
func heapAround(address uintptr) (run Memory) {
	maps, _ := os.ReadFile("/proc/self/maps") // without it, the fork is only slower
	for line := range strings.Lines(string(maps)) {
		var next Memory
		if _, err := fmt.Sscanf(line, "%x-%x", &next.from, &next.to); err != nil || next.from != run.to && address < run.to {
			break
		}
		if next.from != run.to {
			run.from = next.from
		}
		run.to = next.to
	}
	if address < run.from || address >= run.to {
		return Memory{}
	}
	return run
}
