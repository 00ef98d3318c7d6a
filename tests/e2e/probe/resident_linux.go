package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	// thief looks into every process that it can, until a file exists. It lists what it saw that
	// no ordinary command has: a socket, carrel's own program, or a path with "outside" in it.
	verbs["thief"] = func(a []string) (string, error) {
		seen := map[string]bool{}
		fmt.Println("waiting")
		for unix.Access(a[0], unix.F_OK) != nil {
			processes, _ := filepath.Glob("/proc/[0-9]*")
			for _, process := range processes {
				if process != "/proc/"+strconv.Itoa(os.Getpid()) {
					lookInto(process, seen)
				}
			}
		}
		return "saw: " + strings.Join(slices.Sorted(maps.Keys(seen)), " "), nil
	}
	// unmark tries to set each limit that carrel marks a command with, to the value that it has.
	verbs["unmark"] = act(func(a []string) error {
		var limit unix.Rlimit
		if err := unix.Getrlimit(number(a[0]), &limit); err != nil {
			return err
		}
		_, _, errno := unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, uintptr(number(a[0])), uintptr(unsafe.Pointer(&limit)), 0, 0, 0)
		if errno != 0 {
			return errno
		}
		return nil
	})
}

func lookInto(process string, seen map[string]bool) {
	program, err := os.Readlink(process + "/exe")
	if err != nil {
		return
	}
	if filepath.Base(program) == "carrel" {
		seen["carrel"] = true
	}
	links, _ := filepath.Glob(process + "/fd/*")
	for _, link := range append(links, process+"/cwd", process+"/root") {
		target, _ := os.Readlink(link)
		if strings.HasPrefix(target, "socket:") {
			seen["socket"] = true
		}
		if strings.Contains(target, "outside") {
			seen["outside"] = true
		}
	}
}
