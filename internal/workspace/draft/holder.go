package draft

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// holder is the init of the run that has a draft. A killed supervisor's lock is free at once, while its commands may
// still be writing. The kernel ends them before it lets their init become a zombie.
//
// It is read from /proc, so on macOS it is always the zero value.
type holder struct {
	boot string
	pid  int
	// started tells the process from a later one with the same pid.
	started string
}

func (d *Draft) holderPath() string { return d.path + "/holder" }

// NoteInit records the pid of the sandbox's init, before any command runs.
func (u *Use) NoteInit(pid int) {
	path := u.draft.holderPath()
	os.Remove(path)
	// A symlink's text reaches the disk together with the link. Without it, only the lock counts.
	_ = os.Symlink(fmt.Sprintf("%s %d %s", bootID(), pid, startOf(pid)), path)
}

func (d *Draft) lastHolder() (h holder) {
	text, _ := os.Readlink(d.holderPath())
	_, _ = fmt.Sscan(text, &h.boot, &h.pid, &h.started) // a run that ended well leaves none
	return h
}

func (h holder) wasBeforeReboot() bool { return h.started != "" && h.boot != bootID() }

// outlivesWait gives the process some seconds to end.
func (h holder) outlivesWait() bool {
	if h.started == "" || h.wasBeforeReboot() {
		return false
	}
	const patience = 2 * time.Second
	for began := time.Now(); startOf(h.pid) == h.started; time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > patience {
			return true
		}
	}
	return false
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// startOf returns a process's start time, or "" if it has ended. See proc_pid_stat(5).
func startOf(pid int) string {
	const stateField, startField = 0, 19 // counted from the end of the name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= startField || fields[stateField] == "Z" {
		return ""
	}
	return fields[startField]
}
