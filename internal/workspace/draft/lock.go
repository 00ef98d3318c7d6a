package draft

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// The ways to lock. The kernel releases a lock whose holder is killed.
const (
	shared    = unix.LOCK_SH
	exclusive = unix.LOCK_EX
	// ifFree fails with EWOULDBLOCK, and does not wait.
	ifFree = unix.LOCK_EX | unix.LOCK_NB
)

// lockPath locks a file or a folder, and fails if that was moved away while it waited.
func lockPath(path string, how int) (unlock func(), err error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(fd, how)
	}
	var locked, named unix.Stat_t
	if err == nil && (unix.Fstat(fd, &locked) != nil || unix.Stat(path, &named) != nil || locked.Ino != named.Ino) {
		err = unix.ENOENT
	}
	if err != nil {
		unix.Close(fd)
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return func() {
		// Closing is not enough while a fork of this process still has the descriptor.
		_ = unix.Flock(fd, unix.LOCK_UN)
		unix.Close(fd)
	}, nil
}

// lock takes the draft's lock.
func (d *Draft) lock() (unlock func(), err error) {
	if d.damage != nil {
		return nil, d.damage
	}
	unlock, err = lockPath(d.path, exclusive)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s was discarded", ErrNotFound, d.Name)
	}
	return unlock, err
}

// lockWithFolder takes the folder's lock and the draft's, and reads the rules of the latest run.
func (d *Draft) lockWithFolder(how int) (unlock func(), err error) {
	if d.damage != nil {
		return nil, d.damage
	}
	unlockGroup, err := d.group().lock(how)
	if err != nil {
		return nil, err
	}
	unlockDraft, err := d.lock()
	if err != nil {
		unlockGroup()
		return nil, err
	}
	unlock = func() {
		unlockDraft()
		unlockGroup()
	}
	var stored description
	if err := readJSON(d.path+"/draft.json", &stored); err != nil {
		unlock()
		return nil, err
	}
	d.rules = stored.Rules
	return unlock, nil
}

// inUse needs the draft's lock.
func (d *Draft) inUse() bool {
	unlock, err := lockPath(d.path+"/in-use", ifFree)
	if err == nil {
		unlock()
		return d.lastHolder().outlivesWait()
	}
	return errors.Is(err, unix.EWOULDBLOCK)
}

func (d *Draft) inUseError() error {
	return fmt.Errorf("the draft %s of %s is %w; wait for it, or end it with `carrel stop %[1]s`",
		d.Name, d.Folder, ErrInUse)
}

// scratch is a temporary folder in the store.
type scratch struct {
	path   string
	unlock func()
}

// newScratch makes a folder in parent, and removes those there whose makers were killed.
func newScratch(parent string) (*scratch, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	unlockParent, err := lockPath(parent, exclusive)
	if err != nil {
		return nil, err
	}
	defer unlockParent()
	others, _ := os.ReadDir(parent) // they can wait for the next time
	for _, other := range others {
		if unlock, err := lockPath(parent+"/"+other.Name(), ifFree); err == nil {
			abandoned := scratch{parent + "/" + other.Name(), unlock}
			abandoned.remove()
		}
	}
	path, err := os.MkdirTemp(parent, "")
	if err != nil {
		return nil, err
	}
	unlock, err := lockPath(path, ifFree)
	return &scratch{path, unlock}, err
}

func (s *scratch) remove() {
	_ = tree.Remove(s.path) // the next newScratch tries again
	s.unlock()
}
