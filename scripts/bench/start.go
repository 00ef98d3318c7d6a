//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func (b *bench) start() {
	contestants := b.contestants()
	b.chartAndPrint(panel{"Median time to run true", "ms", contestants, inTurns(contestants, b.runs, timeTrue)})
}

// others compares the start with that of the other sandboxes on PATH, none of which filters hosts.
func (b *bench) others() {
	contestants := []contestant{b.smallestBwrap(), b.carrelWith("carrel", agentProfile)}
	workspace := b.path("workspace")
	for _, prefix := range [][]string{
		{"landrun", "--best-effort", "--rox", "/usr", "--rw", workspace, "--"},
		{"nsjail", "--really_quiet", "--mode", "o", "-R", "/usr", "-R", "/lib", "-R", "/lib64", "-T", "/tmp",
			"-B", workspace, "--"},
	} {
		if _, err := exec.LookPath(prefix[0]); err == nil {
			contestants = append(contestants, contestant{prefix[0], prefix, 1})
		}
	}
	medians := inTurns(contestants, b.runs, func(c contestant) time.Duration {
		return timeStart(c, "/usr/bin/true") // nsjail does not search PATH
	})
	printRatios("Median time to run `true`", "ms", contestants, medians)
}

// counts are steadier than times. The kernel adds up only the processes that were waited for, so
// for bubblewrap, which does not wait for its init, they cover the first process alone.
func (b *bench) counts() {
	fmt.Println("Median page faults and context switches to run `true`")
	for _, c := range []contestant{b.smallestBwrap(), b.carrelWith("carrel", agentProfile)} {
		var faults, switches []int64
		for range b.runs {
			cmd := c.command("true")
			time.Sleep(settle)
			check(cmd.Run())
			usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
			faults = append(faults, usage.Minflt+usage.Majflt)
			switches = append(switches, usage.Nvcsw+usage.Nivcsw)
		}
		fmt.Printf("  %-28s %9d %9d\n", c.name, median(faults), median(switches))
	}
}

// floor shows what a start costs before carrel has built anything.
func (b *bench) floor() {
	empty := b.path("empty")
	build := exec.Command("go", "build", "-o", empty, b.write("empty.go", "package main\n\nfunc main() {}\n"))
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	check(build.Run())
	contestants := []contestant{
		b.smallestBwrap(),
		{"an empty Go program", []string{empty}, 1},
		{"carrel --version", []string{b.carrel, "--version"}, 1},
		b.carrelWith("carrel run --dry-run", agentProfile, "--backend", "native", "--dry-run"),
		b.carrelWith("carrel run", agentProfile),
	}
	printRatios("Median time of the parts of a start", "ms", contestants, inTurns(contestants, b.runs, timeTrue))
}

func (b *bench) backends() {
	contestants := []contestant{b.carrelWith("native", agentProfile)}
	for _, name := range []string{"bwrap", "landlock"} {
		contestants = append(contestants, b.carrelWith(name, agentProfile, "--backend", name, "--weak"))
	}
	printRatios("Median time to run `true`, by backend", "ms", contestants, inTurns(contestants, b.runs, timeTrue))
	if os.Getuid() != 0 {
		fmt.Println("  (the row for the weak native backend needs root)")
		return
	}
	// That backend runs only where /proc is covered. Children inherit this thread's mounts.
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		check(unix.Unshare(unix.CLONE_NEWNS))
		check(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
		weak := b.carrelWith("native, weak", agentProfile, "--backend", "native", "--weak")
		contestants = []contestant{contestants[0], weak}
		const title = "The same, with a part of /proc covered for the weak one"
		printRatios(title, "ms", contestants, inTurns(contestants, b.runs, func(c contestant) time.Duration {
			if c.name != "native" {
				check(unix.Mount(os.DevNull, "/proc/version", "", unix.MS_BIND, ""))
				defer func() { check(unix.Unmount("/proc/version", 0)) }()
			}
			return timeTrue(c)
		}))
	}()
	<-done
}

func (b *bench) grants() {
	var contestants []contestant
	for _, count := range []int{200, 2000} {
		folders := make([]string, count)
		for i := range folders {
			folders[i] = b.path(fmt.Sprint("grants/", i))
			check(os.MkdirAll(folders[i], 0o700))
		}
		profile := fmt.Sprintf("filesystem: {write: [.], read: [%s]}", strings.Join(folders, ", "))
		contestants = append(contestants, b.carrelWith(fmt.Sprint(count, " grants"), profile))
	}
	const title = "Median time to run `true`, by the number of grants"
	printRatios(title, "ms", contestants, inTurns(contestants, b.runs/10+1, timeTrue))
}
