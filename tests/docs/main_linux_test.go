package docs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// programsVariable names the folder with carrel, for the copy of this test that has no network.
const programsVariable = "CARREL_DOCS_PROGRAMS"

var (
	programs = os.Getenv(programsVariable)
	// isolated means that no host can be dialled, and that `carrel stop` sees none of the user's agents.
	isolated = programs != ""
)

func TestMain(m *testing.M) {
	if isolated {
		os.Exit(m.Run())
	}
	status, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "docs:", err)
		status = 1
	}
	os.Exit(status)
}

func buildAndRun(m *testing.M) (status int, err error) {
	programs, err = os.MkdirTemp(scratch, "carrel-docs")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(programs)
	if output, err := exec.Command(checkout+"/scripts/build", programs+"/carrel").CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%w: %s", err, output)
	}
	// As srt, carrel keeps srt's open reads. The e2e suite compares it with the real one.
	err = os.Symlink("carrel", programs+"/srt")
	// These need a real service or project. What a page says of them is only that they start.
	for _, name := range []string{"claude", "codex", "gemini", "opencode", "make", "micromamba", "npm"} {
		err = errors.Join(err, os.WriteFile(programs+"/"+name, []byte("#!/bin/sh\n"), 0o755))
	}
	if err != nil {
		return 0, err
	}

	again := exec.Command(os.Args[0], os.Args[1:]...)
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), programsVariable+"="+programs), os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if uid, gid := os.Getuid(), os.Getgid(); uid != 0 {
		again.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		again.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		again.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
	}
	if again.Start() != nil {
		return m.Run(), nil
	}
	return 0, again.Wait()
}
