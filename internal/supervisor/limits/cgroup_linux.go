package limits

import (
	"cmp"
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

// read gives nothing for a file that this kernel lacks.
func (f folder) read(file string) string { return contents(string(f.child(file))) }

func (f folder) admit(pid int) error { return f.set("cgroup.procs", int64(pid)) }
func (f folder) members() []int      { return numbers(f.read("cgroup.procs")) }

// prune removes a cgroup and those below it. The kernel refuses if any holds a process.
func (f folder) prune(each func(folder)) error {
	entries, _ := os.ReadDir(string(f)) // Rmdir says what is wrong
	for _, entry := range entries {
		if entry.IsDir() {
			_ = f.child(entry.Name()).prune(each)
		}
	}
	each(f)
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
//
// A command that may make namespaces can mount the cgroup that it is in, and
// owns its files. It cannot see the one above.
type cgroup struct {
	by      Mechanism
	keys    []Key
	limited folder
	// outside is where init goes once it has started the command.
	outside folder
	// giveBack, if set, undoes what it took to get the parent.
	giveBack func()
}

func (g *cgroup) inside() folder { return g.limited.child("inside") }

// create makes the cgroup in parent, with init inside.
func (g *cgroup) create(parent folder, target Target) error {
	g.limited = parent.child(fmt.Sprintf("%s%d-%s", groupPrefix, os.Getpid(), target.Run))
	err := g.limited.make()
	if err == nil {
		err = cmp.Or(g.inside().make(), g.inside().admit(target.Init))
	}
	if err != nil {
		_ = g.limited.prune(func(folder) {})
	}
	return err
}

func (g *cgroup) release(init int) error { return g.outside.admit(init) }

// remove also kills, since without a pid namespace the processes can outlive init.
func (g *cgroup) remove() (err error) {
	const patience = 10 * time.Second
	if g.giveBack != nil {
		defer g.giveBack()
	}
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		err = g.limited.prune(func(f folder) {
			for _, pid := range f.members() {
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		})
		if !errors.Is(err, unix.EBUSY) || time.Since(began) > patience {
			return err
		}
	}
}

// sweep removes the empty cgroups of carrels that were killed.
func sweep(parent folder) {
	entries, _ := os.ReadDir(string(parent)) // nothing can be made there either
	for _, entry := range entries {
		var pid int
		var run string
		if _, err := fmt.Sscanf(entry.Name(), groupPrefix+"%d-%s", &pid, &run); err == nil && pid > 0 && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
			_ = parent.child(entry.Name()).prune(func(folder) {})
		}
	}
}

func (f folder) parent() folder { return folder(filepath.Dir(string(f))) }

func (f folder) hasGroups() bool {
	entries, _ := os.ReadDir(string(f))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), groupPrefix) {
			return true
		}
	}
	return false
}
