package signals

import (
	"os"
	"os/signal"
	"strconv"
	"syscall"
)

// stop uses SIGSTOP, since Go cannot bring back the default action of SIGTSTP here.
func stop(_ syscall.Signal, wholeJob bool) {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	target := os.Getpid()
	if wholeJob {
		target = 0
	}
	if syscall.Kill(target, syscall.SIGSTOP) == nil {
		<-continued
	}
}

// Die ends this process by a signal, without a core. Only an exec brings back
// every default action.
func Die(number syscall.Signal) {
	_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{})
	_ = syscall.Exec("/bin/sh", []string{"sh", "-c", "kill -" + strconv.Itoa(int(number)) + " $$"}, nil)
	os.Exit(128 + int(number))
}
