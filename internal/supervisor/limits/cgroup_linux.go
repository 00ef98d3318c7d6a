package limits

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A folder is one cgroup, by its path.
type folder string

func (f folder) child(name string) folder { return f + "/" + folder(name) }

func (f folder) make() error { return os.Mkdir(string(f), 0o755) }

func (f folder) write(file, text string) error {
	opened, err := os.OpenFile(string(f.child(file)), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer opened.Close()
	_, err = opened.WriteString(text)
	return err
}

func (f folder) set(file string, number int64) error {
	return f.write(file, strconv.FormatInt(number, 10))
}

// read returns nothing for a file that this kernel lacks.
func (f folder) read(file string) string { return contents(string(f.child(file))) }

func (f folder) admit(pid int) error { return f.set("cgroup.procs", int64(pid)) }
func (f folder) members() []int      { return numbers(f.read("cgroup.procs")) }

// removeAll removes a cgroup and those below it. The kernel refuses if any has a process.
// With kill, their processes are sent SIGKILL first.
func (f folder) removeAll(kill bool) error {
	entries, _ := os.ReadDir(string(f)) // Rmdir says what is wrong
	for _, entry := range entries {
		if entry.IsDir() {
			_ = f.child(entry.Name()).removeAll(kill)
		}
	}
	if kill {
		for _, pid := range f.members() {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	return ignore(os.NewSyscallError("rmdir "+string(f), unix.Rmdir(string(f))), fs.ErrNotExist)
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

const groupPrefix = "carrel-"

// cgroup is a sandbox's place in one hierarchy.
//
//	carrel-PID-RUN    has the limits
//	  inside          has the processes
//	  command-N       has them instead, in the memory hierarchy of a sandbox that stays
//
// A command that may make namespaces can mount the cgroup that it is in, and
// owns its files. It cannot see the one above.
type cgroup struct {
	by      Mechanism
	keys    []Key
	limited folder
	// lock is an flock on limited, which tells removeStale that an empty cgroup is in use.
	lock *os.File
	// commands is set if each command has a cgroup of its own.
	commands *commandGroups
	// release, if set, undoes what it took to get the parent.
	release func()
}

func (g *cgroup) inside() folder { return g.limited.child("inside") }

// create makes the cgroup in parent.
func (g *cgroup) create(parent folder, target Target) error {
	g.limited = parent.child(fmt.Sprintf("%s%d-%s", groupPrefix, os.Getpid(), target.Run))
	if err := g.limited.make(); err != nil {
		return err
	}
	err := g.inside().make()
	if err == nil {
		g.lock, err = g.limited.lock(unix.LOCK_SH)
	}
	if err != nil {
		_ = g.limited.removeAll(false)
	}
	return err
}

func (f folder) lock(kind int) (*os.File, error) {
	opened, err := os.Open(string(f))
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(opened.Fd()), kind|unix.LOCK_NB); err != nil {
		opened.Close()
		return nil, os.NewSyscallError("flock", err)
	}
	return opened, nil
}

func (g *cgroup) admit(command uint64, pid int) error {
	if g.commands != nil {
		return g.commands.admit(command, pid)
	}
	return g.inside().admit(pid)
}

// remove also kills, since without a pid namespace the processes can outlive init.
func (g *cgroup) remove() error {
	const patience = 10 * time.Second
	defer g.lock.Close()
	if g.release != nil {
		defer g.release()
	}
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		err := g.limited.removeAll(true)
		if !errors.Is(err, unix.EBUSY) || time.Since(began) > patience {
			return err
		}
	}
}

// removeStale removes the empty cgroups of carrels that were killed.
func removeStale(parent folder) {
	entries, _ := os.ReadDir(string(parent)) // nothing can be made there either
	for _, entry := range entries {
		var pid int
		var run string
		_, err := fmt.Sscanf(entry.Name(), groupPrefix+"%d-%s", &pid, &run)
		if err != nil || pid <= 0 || !errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
			continue
		}
		// The owner may be alive in another pid namespace.
		stale := parent.child(entry.Name())
		if lock, err := stale.lock(unix.LOCK_EX); err == nil {
			_ = stale.removeAll(false)
			lock.Close()
		}
	}
}

func (f folder) parent() folder { return folder(filepath.Dir(string(f))) }

// hasGroups reports whether any sandbox has its cgroup in f.
func (f folder) hasGroups() bool {
	entries, _ := os.ReadDir(string(f))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), groupPrefix) {
			return true
		}
	}
	return false
}
