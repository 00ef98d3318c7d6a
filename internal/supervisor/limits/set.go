// Package limits holds a sandbox's whole process tree to the limits of its
// profile: by cgroups where they can be had, and else by rlimits and a watch.
//
// The watch is a poll. It does not see the kernel's own memory, and it ends a
// run only after the limit is passed.
package limits

import (
	"time"

	"github.com/carrel-sandbox/carrel/profiles"
)

// Key names a limit, as in a profile.
type Key string

// The keys.
const (
	Memory    Key = "memory"
	Processes Key = "processes"
	CPUs      Key = "cpus"
	Time      Key = "time"
	Tmp       Key = "tmp"
	FileSize  Key = "file_size"
)

// Limit is one key of a profile.
type Limit struct {
	Key Key
	// Amount is in bytes, in tasks, or in nanoseconds: for CPUs, those of each second.
	Amount int64
	// Setting is the limit as it was written.
	Setting profiles.Text
}

// Rule names the limit and its place, for the log.
func (l Limit) Rule() string {
	if place := l.Setting.Origin.String(); place != "" {
		return place + ": " + l.Setting.Value
	}
	return "limits." + string(l.Key) + ": " + l.Setting.Value
}

func (l Limit) duration() time.Duration { return time.Duration(l.Amount) }

// Mechanism is what holds a limit. Its words are promised, in doctor --json.
type Mechanism string

// The mechanisms.
const (
	CgroupV2 Mechanism = "cgroup v2"
	Systemd  Mechanism = "systemd scope"
	CgroupV1 Mechanism = "cgroup v1"
	Rlimit   Mechanism = "rlimit"
	Tmpfs    Mechanism = "tmpfs"
	Polling  Mechanism = "watch"
	Timer    Mechanism = "timer"
)

// Enforcement is a limit in force.
type Enforcement struct {
	Limit
	By Mechanism
}

// Behaviour says what a command meets at the limit.
func (h Enforcement) Behaviour() string {
	switch {
	case h.By == Polling && h.Key == Memory:
		return "read every 500 ms, and down to every 20 near the limit, without the kernel's own memory; the run ends once it is over"
	case h.By == Polling && h.Key == Processes:
		return "counted every 50 ms; the run ends once it is over"
	case h.By == Polling:
		return "measured every 100 ms; the run ends once it is over"
	}
	return map[Key]string{
		Memory: "exact; the run ends", Processes: "exact; a fork fails", CPUs: "exact; the command is slowed",
		Time: "the run ends", Tmp: "exact; a write fails", FileSize: "exact; a write fails",
	}[h.Key]
}

// Refusal says that nothing here can hold a limit.
type Refusal struct {
	Limit
	Cause  error
	Remedy string
}

func (r Refusal) Error() string {
	return r.Rule() + " cannot be held here: " + r.Cause.Error() + "; " + r.Remedy
}

// Root is the one place where cgroups are looked for.
const Root = "/sys/fs/cgroup"
