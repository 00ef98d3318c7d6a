// Package limits enforces a profile's limits on all the processes of a sandbox: with
// cgroups where they are available, and otherwise with rlimits and by polling /proc.
//
// Polling does not see the kernel's own memory, and kills only after a limit has been exceeded.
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

// Mechanism is what enforces a limit. Its values are stable, since doctor --json prints them.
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

// Behaviour says what happens to a command at the limit.
func (e Enforcement) Behaviour() string {
	switch {
	case e.By == Polling && e.Key == Memory:
		return "polled every 500 ms, and down to every 20 near the limit, without the kernel's own memory; " +
			"the run ends once it is over"
	case e.By == Polling && e.Key == Processes:
		return "polled every 50 ms; the run ends once it is over"
	case e.By == Polling:
		return "polled every 100 ms; the run ends once it is over"
	}
	return map[Key]string{
		Memory:    "exact; the run ends",
		Processes: "exact; a fork fails",
		CPUs:      "exact; the command is slowed",
		Time:      "the run ends",
		Tmp:       "exact; a write fails",
		FileSize:  "exact; a write fails",
	}[e.Key]
}

// Refusal says that nothing on this host can enforce a limit.
type Refusal struct {
	Limit
	Cause  error
	Remedy string
}

func (r Refusal) Error() string {
	return r.Rule() + " cannot be enforced here: " + r.Cause.Error() + "; " + r.Remedy
}

// Root is the one place where cgroups are looked for.
const Root = "/sys/fs/cgroup"
