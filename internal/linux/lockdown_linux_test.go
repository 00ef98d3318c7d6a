package linux

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/mount"
)

var update = flag.Bool("update", false, "write the golden listing anew")

// plainLockdown has one step of each kind that a plain start has. A real plan has more read grants and links.
func plainLockdown() *Lockdown {
	const home, workspace = "/home/user", "/home/user/project"
	return &Lockdown{
		Isolation: Native,
		Host: Host{
			UID: 1000, GID: 1000, Landlock: landlock.Sockets, OpenFiles: &unix.Rlimit{Cur: 1024, Max: 524288},
			CanWaitKillably: true, CanTrapWrites: true,
		},
		Proc:   mounts.Proc{Hidden: []string{"keys"}},
		Passed: plainCommand().Files,
		Plan: &mount.Plan{Home: home, Steps: []mount.Step{
			{Op: mount.Symlink, Path: "/bin", Text: "usr/bin", CreateIn: "/"},
			{Op: mount.Devices, Path: "/dev", IsFolder: true, CreateIn: "/"},
			{Op: mount.Private, Path: "/dev/shm", IsFolder: true, CreateIn: "/"},
			{Op: mount.Folder, Path: "/etc", IsFolder: true, CreateIn: "/"},
			{Op: mount.Generated, Path: "/etc/hosts", Text: "127.0.0.1 localhost carrel\n", CreateIn: "/"},
			{Op: mount.Folder, Path: "/home", IsFolder: true, CreateIn: "/"},
			{Op: mount.Private, Path: home, IsFolder: true, CreateIn: "/"},
			{Op: mount.BindWrite, Path: workspace, IsFolder: true, CreateIn: home},
			{Op: mount.Hide, Path: workspace + "/.env"},
			{Op: mount.ReadOnly, Path: workspace + "/.envrc"},
			{Op: mount.Proc, Path: "/proc", IsFolder: true, CreateIn: "/"},
			{Op: mount.Private, Path: "/tmp", IsFolder: true, CreateIn: "/"},
			{Op: mount.BindRead, Path: "/usr", IsFolder: true, CreateIn: "/"},
		}},
	}
}

func plainCommand() *backend.Command {
	return &backend.Command{
		Dir: "/home/user/project", Program: "/usr/bin/make", Args: []string{"make", "test"}, Env: []string{"HOME=/home/user"},
		Files: []backend.File{
			{Number: 0, Source: backend.Null},
			{Number: 1, HostFD: 1, OpenFlags: unix.O_WRONLY},
			{Number: 2, HostFD: 2, OpenFlags: unix.O_WRONLY},
		},
	}
}

func (l *Lockdown) list(t *testing.T, s stage, command *backend.Command) []sys.Listed {
	t.Helper()
	b := l.newBuilder(sys.NewSpawnList(), command).add(s)
	if b.err != nil {
		t.Fatal(b.err)
	}
	return b.Listing()
}

const preamble = `The system calls of a plain start on the native backend, for an ordinary user.
This is printed from the very lists that init is sent. After a change, read the difference that
"go test ./internal/linux -update" makes.

<name> is a descriptor. A call that fails stops the start, unless "or" names its error: the
calls that are indented beneath it are then left out. Each list ends by closing its descriptors.

Before the lists, in internal/linux/forkexec/child/fork_linux.go:

  madvise(DONTFORK): the supervisor's heap, if the supervisor is carrel's own program
  block all signals
  clone(NEWUSER|NEWPID)
  close_range: all but the two sockets to the supervisor
  munmap: the supervisor's arguments and environment
  madvise(DONTNEED): what is left of the supervisor's memory
`

func TestThePlainStartIsAsListed(t *testing.T) {
	const golden = "testdata/plain-start.txt"
	l := plainLockdown()
	got := preamble +
		"\n======== In init, before there is a plan\n" + render(t, l.list(t, withoutPlan, &backend.Command{})) +
		"\n======== In init\n" + render(t, l.list(t, inInit, &backend.Command{})) +
		"\n======== In a fork of init, which becomes the command\n" + render(t, l.list(t, inCommand, plainCommand()))
	if *update {
		if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	wantLines := strings.Split(string(want), "\n")
	for i, line := range strings.Split(got, "\n") {
		if i >= len(wantLines) || line != wantLines[i] {
			t.Fatalf("%s:%d is now %q; if that is meant, run this test with -update", golden, i+1, line)
		}
	}
	if got != string(want) {
		t.Errorf("%s has more calls than a start makes", golden)
	}
}

// Whatever the backend and the command, these must come in this order before the exec.
func TestEveryCommandIsUnderEveryWallBeforeItsExec(t *testing.T) {
	for _, isolation := range []Isolation{Native, Bubblewrap, NoNamespaces} {
		for variant := range 16 {
			l, command := plainLockdown(), plainCommand()
			l.Isolation = isolation
			command.ID = uint64(variant & 1)
			command.Observed = variant&2 != 0
			if variant&4 != 0 {
				command.Files[0].Source = backend.Terminal
			}
			l.Plan.Nested = variant&8 != 0 && isolation != NoNamespaces

			want := []uintptr{unix.SYS_SETSID, unix.SYS_CAPSET, unix.SYS_LANDLOCK_RESTRICT_SELF, unix.SYS_SECCOMP, unix.SYS_EXECVE}
			if isolation == Native {
				want = slices.Insert(want, 1, unix.SYS_UNSHARE, unix.SYS_PIVOT_ROOT, unix.SYS_UMOUNT2)
			}
			want = slices.DeleteFunc(want, func(trap uintptr) bool {
				return trap == unix.SYS_LANDLOCK_RESTRICT_SELF && l.Plan.Nested ||
					trap == unix.SYS_SECCOMP && isolation == Bubblewrap // which installs it
			})
			none := &backend.Command{}
			calls := slices.Concat(l.list(t, withoutPlan, none), l.list(t, inInit, none), l.list(t, inCommand, command))
			for _, call := range calls {
				isTolerated := len(call.Tolerated) > 0 && call.Trap != unix.SYS_EXECVE
				if len(want) > 0 && call.Trap == want[0] && !isTolerated {
					want = want[1:]
				}
			}
			if len(want) > 0 {
				t.Errorf("isolation %d, variant %d: the calls %v are missing or out of order", isolation, variant, want)
			}
		}
	}
}
