package usage

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// clockTick is USER_HZ, which is 100 on both architectures.
const clockTick = 10 * time.Millisecond

func processes() (all []process, err error) {
	folder, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	buffer := make([]byte, 2048)
	for _, name := range names {
		pid, notNumber := strconv.Atoi(name)
		if notNumber != nil {
			continue
		}
		if p, ok := parseStat(readStat(name, buffer)); ok {
			p.pid = pid
			all = append(all, p)
		}
	}
	return all, err
}

// readStat returns "" for a process that has ended. It takes three system calls, where os.ReadFile takes ten.
func readStat(pid string, buffer []byte) string {
	fd, err := unix.Open("/proc/"+pid+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, buffer)
	return string(buffer[:max(n, 0)])
}

// parseStat reads the format of proc_pid_stat(5). The name may contain spaces and parentheses.
func parseStat(text string) (process, bool) {
	const ppid, utime, stime, cutime, cstime, starttime, rss = 4, 14, 15, 16, 17, 22, 24
	const firstAfterName = 3
	start := strings.IndexByte(text, '(')
	end := strings.LastIndexByte(text, ')')
	fields := strings.Fields(text[end+1:])
	if start < 0 || end < start || len(fields) <= rss-firstAfterName {
		return process{}, false
	}
	field := func(number int) int64 {
		value, _ := strconv.ParseInt(fields[number-firstAfterName], 10, 64)
		return value
	}
	return process{
		parent:  int(field(ppid)),
		name:    strings.Clone(text[start+1 : end]),
		started: field(starttime),
		cpu:     time.Duration(field(utime)+field(stime)+field(cutime)+field(cstime)) * clockTick,
		memory:  field(rss) * int64(os.Getpagesize()),
	}, true
}
