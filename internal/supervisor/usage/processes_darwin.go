package usage

import (
	"fmt"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// processes asks ps(1) for memory and processor time, which sysctl does not give and libproc needs cgo for.
func processes() (all []process, err error) {
	listed, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return nil, err
	}
	// With -S, the time includes that of ended children.
	output, err := exec.Command("/bin/ps", "-axS", "-o", "pid=,rss=,time=").Output()
	measured := map[int]process{}
	for line := range strings.Lines(string(output)) {
		var pid, kibibytes, minutes int
		var seconds float64
		if _, err := fmt.Sscanf(line, "%d %d %d:%f", &pid, &kibibytes, &minutes, &seconds); err == nil {
			cpu := time.Duration(minutes)*time.Minute + time.Duration(seconds*float64(time.Second))
			measured[pid] = process{memory: int64(kibibytes) << 10, cpu: cpu}
		}
	}
	for _, info := range listed {
		p := measured[int(info.Proc.P_pid)]
		p.pid = int(info.Proc.P_pid)
		p.parent = int(info.Eproc.Ppid)
		p.name = unix.ByteSliceToString(info.Proc.P_comm[:])
		p.started = info.Proc.P_starttime.Nano()
		all = append(all, p)
	}
	return all, err
}
