package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroupsOf lists the cgroups that are named after a run.
func cgroupsOf(run string) (found []string) {
	_ = filepath.WalkDir(cgroupRoot, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.Contains(entry.Name(), run) {
			found = append(found, path)
		}
		return nil
	})
	return found
}

func TestLimitsLeaveNoCgroup(t *testing.T) {
	l := &limited{world: newWorld(t)}
	const limits = "memory: 1GiB, processes: 100"
	start := func() (*running, string) {
		agent := l.start(l.command(limits, probe(), "wait")).expect("waiting")
		run := l.records(l.contents(l.log))[0].Run
		if l.mechanism("memory") == "watch" {
			lacks(t, "a cgroup for this user")
		} else if len(cgroupsOf(run)) == 0 {
			t.Fatal("the run has no cgroup")
		}
		if own := l.contents(fmt.Sprintf("/proc/%d/cgroup",
			agent.Process.Pid)); own != l.contents("/proc/self/cgroup") {
			t.Errorf("carrel itself was moved to %s", own)
		}
		return agent, run
	}
	agent, run := start()
	agent.proceed().end().want(0, "")
	// Only systemd takes its time.
	if left := cgroupsOf(run); len(left) > 0 && l.mechanism("memory") != "systemd scope" {
		t.Errorf("%s is left", left)
	}
	l.eventually("the cgroups go", func() bool { return len(cgroupsOf(run)) == 0 })

	agent, run = start()
	check(t, agent.Process.Kill())
	agent.end()
	l.eventually("the next run remove a killed one's cgroups", func() bool {
		l.under(limits, "true").want(0, "")
		return len(cgroupsOf(run)) == 0
	})
}

// This is a service with Delegate=yes, or a container that may write its cgroup.
func TestLimitsInACgroupThatCarrelHasToItself(t *testing.T) {
	l := &limited{world: newWorld(t)}
	handedDown, _ := os.ReadFile(cgroupRoot + "/cgroup.subtree_control")
	if _, err := os.Stat(cgroupRoot + "/cgroup.type"); err == nil || os.Getuid() != 0 ||
		!strings.Contains(string(handedDown), "memory") || l.contents("/proc/self/cgroup") != "0::/\n" {
		lacks(t, "root in the top cgroup of v2, as scripts/in-qemu has")
	}
	given, err := os.MkdirTemp(cgroupRoot, "given")
	check(t, err)
	t.Cleanup(func() { check(t, syscall.Rmdir(given)) })
	for _, path := range []string{
		given, given + "/cgroup.procs", given + "/cgroup.subtree_control", l.root, l.home, l.workspace,
	} {
		check(t, os.Chown(path, ordinaryUser, ordinaryUser))
	}
	cmd := l.command("memory: 32MiB, cpus: 1", probe(), "keep heap 48", "linger 1m")
	check(t, os.Chown(filepath.Dir(l.log), ordinaryUser, ordinaryUser))
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `read moved; exec "$@"`, "sh"}, cmd.Args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinaryUser, Gid: ordinaryUser}}
	agent := l.start(cmd)
	check(t, os.WriteFile(given+"/cgroup.procs", fmt.Append(nil, cmd.Process.Pid), 0))
	l.endedBy("memory", 137, agent.send("\n").end())
	if held, left := l.mechanism("memory"),
		strings.TrimSpace(l.contents(given+"/cgroup.subtree_control")); held != "cgroup v2" || left != "" {
		t.Errorf("memory was held by %q, and %q is still handed down", held, left)
	}
}
