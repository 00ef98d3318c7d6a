package broker

import (
	"maps"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// watchers are the broker's copies of the sandbox's inotify instances. Landlock does not judge a
// watch, which tells the names in a folder, so the broker adds each one.
//
// All instances share one inode. To tell them apart, each holds a lock on
// a byte of its own, its mark, which shows in /proc for every descriptor of it.
type watchers struct {
	mutex    sync.Mutex
	copies   map[int64]int
	lastMark int64
	// marks spares reading /proc for each watch, where the text has grown long with the number of watches.
	marks  map[threadFD]int64
	closed bool
}

type threadFD struct{ thread, fd int }

const inotifyName = "anon_inode:inotify"

// longInfo is the length of what /proc says about an instance with a hundred watches or so.
const longInfo = 16 << 10

func (b *Broker) newWatcher(c *notify.Call, flags int) error {
	w := &b.watchers
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.closed {
		return unix.EMFILE
	}
	w.sweep(&b.holders)
	fd, err := unix.InotifyInit1(flags | unix.IN_CLOEXEC)
	if err != nil {
		return err
	}
	w.lastMark++
	err = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: w.lastMark, Len: 1})
	if err != nil {
		unix.Close(fd)
		return err
	}
	if w.copies == nil {
		w.copies = map[int64]int{}
	}
	w.copies[w.lastMark] = fd
	w.marks = map[threadFD]int64{} // the new descriptor may take the number of an old one
	return c.ReturnFD(fd, flags&unix.IN_CLOEXEC != 0)
}

// sweep closes the instances that the sandbox has closed, since the kernel allows a user only so many.
func (w *watchers) sweep(holders *holders) {
	missing := maps.Clone(w.copies)
	for pass := 0; pass < passes && len(missing) > 0; pass++ {
		for entry, name := range holders.descriptors() {
			if name == inotifyName {
				delete(missing, markIn(infoOfEntry(entry)))
			}
		}
	}
	for mark, fd := range missing {
		unix.Close(fd)
		delete(w.copies, mark)
	}
}

// infoOfEntry returns what /proc says about the descriptor that has an entry there.
func infoOfEntry(entry string) string {
	return infoAbout(strings.Replace(entry, "/fd/", "/fdinfo/", 1))
}

// markIn returns the mark of the instance that a text of infoOfEntry is about, or 0.
func markIn(info string) int64 {
	_, rest, _ := strings.Cut(info, "\nlock:")
	lock, _, _ := strings.Cut(rest, "\n")
	mark, _ := strconv.ParseInt(lock[strings.LastIndexByte(lock, ' ')+1:], 10, 64)
	return mark
}

// copyOf returns the broker's copy of the instance in the call's first argument.
func (w *watchers) copyOf(c *notify.Call) (int, error) {
	entry := c.ProcPath("fd/" + strconv.Itoa(c.Int(0)))
	name, err := os.Readlink(entry)
	if err != nil {
		return -1, unix.EBADF
	}
	if name != inotifyName || len(w.copies) == 0 {
		return -1, unix.EINVAL
	}
	key := threadFD{c.Thread(), c.Int(0)}
	if fd, isKnown := w.copies[w.marks[key]]; isKnown && !key.differsFrom(fd) {
		return fd, nil
	}
	delete(w.marks, key)
	info := infoOfEntry(entry)
	mark := markIn(info)
	fd, isKnown := w.copies[mark]
	if !isKnown {
		return -1, unix.EINVAL
	}
	if len(info) > longInfo {
		if len(w.marks) >= maxBound {
			clear(w.marks)
		}
		w.marks[key] = mark
	}
	return fd, nil
}

// differsFrom reports whether the kernel says that the descriptor is another open file than one of the broker's, as
// it is after a dup2. Docker refuses the question, which is why a mark is remembered only where that saves much.
func (t threadFD) differsFrom(own int) bool {
	const kcmpFile = 0
	order, _, errno := unix.Syscall6(unix.SYS_KCMP,
		uintptr(os.Getpid()), uintptr(t.thread), kcmpFile, uintptr(own), uintptr(t.fd), 0)
	return errno == 0 && order != 0
}

func (b *Broker) addWatch(c *notify.Call) error {
	path, err := c.Text(1)
	if err != nil {
		return err
	}
	mask, flags := uint32(c.Arg(2)), 0
	if mask&unix.IN_DONT_FOLLOW != 0 {
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	file, err := c.OpenPath(unix.AT_FDCWD, path, flags)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	stat, canonical, err := describe(file)
	if err != nil {
		return err
	}
	if !b.Readable(canonical, stat.Mode&unix.S_IFMT == unix.S_IFDIR) {
		return unix.EACCES
	}
	b.watchers.mutex.Lock()
	defer b.watchers.mutex.Unlock()
	instance, err := b.watchers.copyOf(c)
	if err != nil {
		return err
	}
	watch, err := unix.InotifyAddWatch(instance, notify.PathOfFD(file), mask&^unix.IN_DONT_FOLLOW)
	if err != nil {
		return err
	}
	return c.Return(watch)
}

func (w *watchers) close() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.closed = true
	for _, fd := range w.copies {
		unix.Close(fd)
	}
	w.copies = nil
}
