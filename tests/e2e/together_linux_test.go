package e2e

// This file tests features where they meet.

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// With no program, the kernel says EFAULT before it looks for another listener.
// So EBUSY is the filter's word, which holds once the supervisor is dead too.
func TestTheCommandCannotTakeTheSupervisorsPlace(t *testing.T) {
	w := newWorld(t)
	install := func(flags int) string {
		return fmt.Sprint("syscall ", unix.SYS_SECCOMP, " ", unix.SECCOMP_SET_MODE_FILTER, " ", flags)
	}
	listen := install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	var flags []string
	if mounts.present() {
		w.probes(nil, steps{listen, "EFAULT"})
		flags = w.profile(nests + writesWorkspace)
	}
	for _, flags := range [][]string{flags, append(flags, "--trace")} {
		w.probes(flags, steps{listen, "EBUSY", install(0), "EFAULT"})
	}
}

func TestLimitOnMemoryCountsEveryFolderThatIsKeptInIt(t *testing.T) {
	eachWay(t, func(l *limited) {
		l.needs(mounts)
		// The denial pins ~/src, which is no folder of the host's. It only leads to a grant, so it takes no files.
		l.file("../home/src/project/key", "")
		// ~/notes is pinned too, and takes files, since it leads to no workspace.
		l.file("../home/notes/old/key", "")
		cache := l.folder("../cache")
		const files = "filesystem: {write: [., ~/src/project], read: [~/notes/old], " +
			"deny_read: [~/src/project/key, ~/notes/old/key], overlay: [../cache]}\n"
		const fill = `head -c 24M /dev/zero >$0/.big && exec sleep $1`
		for _, profile := range []string{files, files + nests} {
			for _, folder := range []string{l.home, l.home + "/notes", cache} {
				l.endedBy("memory", 137, l.with(profile+"limits: {memory: 16MiB}", "sh", "-c", fill, folder, "30"))
			}
			l.with(profile+"limits: {memory: 16MiB}", "sh", "-c", fill, l.home+"/src", "30").want(2, "").
				says("blocked write " + l.home + "/src/.big")
			l.with(profile+"limits: {memory: 40MiB}", "sh", "-c", fill, cache, "0.2").want(0, "")
			l.with(profile+"limits: {tmp: 1MiB}", "sh", "-c", fill, cache, "0").want(1, "").says("No space left on device")
		}
	})
}

func TestLimitOnMemoryReachesIntoInnerNamespaces(t *testing.T) {
	eachWay(t, func(l *limited) {
		l.needs(mounts)
		const profile = nests + writesWorkspace + "\nlimits: {memory: %dMiB}"
		inner := []string{program(l.T, "unshare"), "--map-root-user", "--ipc", "--pid", "--fork", probe(), "keep attached 48"}
		l.endedBy("memory", 137, l.with(fmt.Sprintf(profile, 32), append(inner, "linger 1m")...))
		l.with(fmt.Sprintf(profile, 80), append(inner, "linger 200ms")...).want(0, "ok\nok\n")
		// One that is both listed and attached counts once.
		l.with(fmt.Sprintf(profile, 80), probe(), "keep attached 48", "linger 300ms").want(0, "ok\nok\n")
	})
}

func TestALaterGrantCannotLiftALimit(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(mounts)
	if _, err := os.Stat(cgroupRoot); err != nil {
		lacks(t, "cgroups")
	}
	agent := w.startSteps(named(name, w.profile(writesWorkspace+"\nlimits: {memory: 1GiB}")), nil)
	w.carrel("grant", name, "--write", cgroupRoot).want(125, "").says("the command could lift this")
	w.carrel("grant", name, "--read", cgroupRoot).want(0, "")
	agent.finishes(nil)
}

func TestOneGrantAfterAnother(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(mounts)
	out, late := w.folder("../shared/out"), w.path("../late")
	after := steps{"write " + out + "/file", "ok", "read " + late + "/file", "text"}
	flags := w.profile("filesystem: {write: [.], read: [{path: ../late, optional: true}], overlay: [{path: ../caches/go, optional: true}]}")
	agent := w.startSteps(named(name, flags), after)
	w.file(late+"/file", "text")
	w.folder("../caches/go")
	w.carrel("grant", name, "--write", out).want(0, "")
	w.carrel("grant", name, "--read", late).want(0, "")
	w.carrel("grant", name, "--read", late+"/file", "--write", out, "--read", "/usr/bin").want(0, "")
	w.carrel("grant", name, "--read", "../caches").want(125, "").says("the overlay "+w.path("../caches/go"), "start again")
	// Without Landlock, nothing is in the way of this one.
	if r := w.carrel("grant", name, "--read", "../shared"); r.state.ExitCode() != 0 {
		r.want(125, "").says(out, "could no longer be written")
	}
	agent.finishes(after)
}
