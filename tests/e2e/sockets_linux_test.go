package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
)

func TestOtherSocketsOpenAndClosed(t *testing.T) {
	w := newWorld(t)
	dial := "dial unix " + w.unixGreeter(w.path("socket"), "reached")
	w.probes(w.profile(writesWorkspace+"\nnetwork: {other_sockets: open}"), steps{
		dial, "reached", "dial unix " + w.unixGreeter(w.path("../unlisted"), "reached"), absent,
	})
	closed := "EACCES"
	if mounts.present() && landlock.Version() < landlock.Sockets {
		closed = "EPERM"
	}
	w.probes(w.profile(writesWorkspace+"\nnetwork: {other_sockets: closed}"), steps{dial, closed})
}

func TestOtherSocketsStayClosedWithoutLandlock(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	dial := "dial unix " + w.unixGreeter(w.path("socket"), "reached")
	pair := func(kind int) string {
		return fmt.Sprintf("syscall %d %d %d 0 ptr", unix.SYS_SOCKETPAIR, unix.AF_UNIX, kind|unix.SOCK_CLOEXEC)
	}
	for _, command := range []func(network string, args ...string) *exec.Cmd{
		func(network string, args ...string) *exec.Cmd {
			return w.host(probe(), slices.Concat([]string{"without landlock"}, w.command(w.profile(writesWorkspace+"\nnetwork: {%s}", network), args...).Args)...)
		},
		func(network string, args ...string) *exec.Cmd {
			return w.command(w.profile(nests+writesWorkspace+"\nnetwork: {%s}", network), args...)
		},
	} {
		for network, s := range map[string]steps{
			"":                      {dial, "reached", pair(unix.SOCK_DGRAM), "ok"},
			"other_sockets: closed": {dial, "EPERM", pair(unix.SOCK_DGRAM), "EPERM", pair(unix.SOCK_RAW), "EPERM", pair(unix.SOCK_STREAM), "ok"},
		} {
			w.finish(command(network, append([]string{probe()}, s.verbs()...)...)).gives(s)
		}
		w.finish(command("other_sockets: closed, unix_sockets: [socket]", "true")).want(125, "").says("keep the host's others closed")
	}
}

func TestOpenSocketsInASeatbeltProfile(t *testing.T) {
	w := newWorld(t)
	w.folder("closed")
	rules := func(setting string) string {
		flags := w.profile("filesystem: {write: [.], deny_read: [closed]}\nnetwork: {other_sockets: %s}", setting)
		return w.run(append(flags, "--backend", "seatbelt", "--dry-run"), "true").succeeds().stdout
	}
	// A hidden folder's sockets stay closed, which takes a rule only where others are open.
	const denial = "(deny network-outbound"
	if contains(t, rules("open"), denial); strings.Contains(rules("closed"), denial) {
		t.Error("closed sockets give", rules("closed"))
	}
}
