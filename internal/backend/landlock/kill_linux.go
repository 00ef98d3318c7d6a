package landlock

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// killAcrossCommands lets the commands of one sandbox signal each other. Each is in a Landlock
// domain of its own, which keeps its signals from init and from the host, but from its
// siblings too. So the supervisor sends those. Landlock judges every other signal.
func (s *sandbox) killAcrossCommands(c *notify.Call) error {
	target, signal := c.Int(0), unix.Signal(c.Int(1))
	if !s.HasMarked() || target == 0 {
		return notify.ErrContinue
	}
	sender := s.CommandOf(c.Thread())
	if err := c.CheckWaiting(); err != nil {
		return err
	}
	sent := false
	for _, pid := range targetsOf(target) {
		if s.signalSibling(pid, sender, signal) {
			sent = true
		}
	}
	// kill(-1) must reach the sender's own processes too. No other target spans two commands.
	if sent && target != -1 {
		return nil
	}
	return notify.ErrContinue
}

// targetsOf returns the pids that kill's first argument stands for.
func targetsOf(target int) (pids []int) {
	if target > 0 {
		return []int{target}
	}
	entries, _ := os.ReadDir("/proc") // without it, Landlock refuses the signal
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if group, _ := unix.Getpgid(pid); target == -1 || group == -target {
			pids = append(pids, pid)
		}
	}
	return pids
}

// signalSibling sends the signal only if pid belongs to another command of this sandbox.
func (s *sandbox) signalSibling(pid int, sender uint64, signal unix.Signal) (sent bool) {
	// Opened before the checks. If the pid is reused during them, the signal goes nowhere.
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return false
	}
	defer unix.Close(process)
	owner := s.CommandOf(pid)
	if !s.descendsFromInit(pid) || owner == sender || owner == linux.FileCallID {
		return false
	}
	return unix.PidfdSendSignal(process, signal, nil, 0) == nil
}

func (s *sandbox) descendsFromInit(pid int) bool {
	for pid > 1 {
		pid = int(notify.StatusOf(pid).Number("PPid", 10)) // 0 if the process is gone
		if pid == s.Pid() {
			return true
		}
	}
	return false
}
