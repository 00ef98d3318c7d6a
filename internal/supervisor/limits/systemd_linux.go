package limits

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const systemdPatience = 10 * time.Second

func hasSystemd() bool { return unix.Access("/run/systemd/system", unix.F_OK) == nil }

// isDelegated reads the mark that systemd has left since version 251.
func isDelegated(f folder) bool {
	_, err := unix.Getxattr(string(f), "user.delegate", nil)
	return err == nil
}

// systemProgram does not use PATH, where an agent may have left a program of its own.
func systemProgram(name string, args ...string) *exec.Cmd {
	for _, folder := range []string{"/usr/bin/", "/bin/", "/run/current-system/sw/bin/"} {
		if unix.Access(folder+name, unix.X_OK) == nil {
			cmd := exec.Command(folder+name, args...)
			// In a session of its own, so that Ctrl-C does not reach it.
			cmd.SysProcAttr = &unix.SysProcAttr{Setsid: true}
			cmd.Dir = "/"
			cmd.Env = []string{}
			return cmd
		}
	}
	return &exec.Cmd{Path: name, Err: fmt.Errorf("%s is not installed", name)}
}

// makeInScope has systemd move init to a scope of its own, and delegate that.
// The supervisor stays where it is.
func makeInScope(mounts string, keys []Key, target Target) (_ *cgroup, err error) {
	// systemd removes a scope as soon as it is empty, and with it the counters that say why the
	// command died. So a cat waits there, until this process closes its input or dies.
	holder := systemProgram("cat")
	input, err := holder.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := holder.Start(); err != nil {
		return nil, err
	}
	group := &cgroup{by: Systemd}
	group.release = func() {
		input.Close()
		_ = holder.Process.Kill()
		_ = holder.Wait()
	}
	defer func() {
		if err != nil {
			group.release()
			err = fmt.Errorf("systemd gave none: %w", err)
		}
	}()
	scope, err := startScope(mounts, groupPrefix+target.Run+".scope", target.Init, holder.Process.Pid)
	if err != nil {
		return nil, err
	}
	if err := moveAll(scope, scope.child("init")); err != nil {
		return nil, err
	}
	group.keys, err = scope.enable(keys)
	if err != nil {
		return nil, err
	}
	return group, group.create(scope, target)
}

func startScope(mounts, unit string, init, holder int) (folder, error) {
	manager := "--system"
	if os.Geteuid() != 0 {
		manager = "--user"
	}
	call := systemProgram("busctl", manager, fmt.Sprint("--timeout=", systemdPatience.Seconds()),
		"call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "3",
		"PIDs", "au", "2", strconv.Itoa(init), strconv.Itoa(holder),
		"Delegate", "b", "true",
		"CollectMode", "s", "inactive-or-failed", "0")
	runtimeFolder := cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprint("/run/user/", os.Geteuid()))
	call.Env = []string{"XDG_RUNTIME_DIR=" + runtimeFolder}
	said, err := call.CombinedOutput()
	if err != nil {
		return "", errors.New(cmp.Or(strings.TrimSpace(string(said)), err.Error()))
	}
	// The call only queues a job.
	for began := time.Now(); time.Since(began) < systemdPatience; time.Sleep(time.Millisecond) {
		scope := locate(mounts, process(init).read("cgroup"), unified)
		if filepath.Base(string(scope)) == unit && len(scope.members()) == 2 {
			return scope, nil
		}
	}
	return "", errors.New("the scope did not start")
}
