package notify

import (
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The main thread cannot exit, so no test's goroutine may run on it.
func init() { runtime.LockOSThread() }

// onFilteredThread runs act on a new thread whose getpriority calls go to the server. The thread then exits.
func onFilteredThread(t *testing.T, server *Server, act func()) {
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_GETPRIORITY, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		t.Error(errno)
		return
	}
	server.Serve(int(listener))
	act()
}

func TestOneServerAnswersManyListenersAndForgetsThem(t *testing.T) {
	const refusedPid = 1
	handlers := Handlers{}
	handlers.Add(func(*Call) error { return ErrContinue }, unix.SYS_GETPRIORITY)
	handlers.Add(func(c *Call) error {
		if c.Int(1) == refusedPid {
			return unix.EXDEV
		}
		return ErrContinue
	}, unix.SYS_GETPRIORITY)
	server := NewServer(handlers)
	defer server.Close()

	var threads sync.WaitGroup
	for range 8 {
		threads.Go(func() {
			onFilteredThread(t, server, func() {
				_, refused := unix.Getpriority(unix.PRIO_PROCESS, refusedPid)
				_, continued := unix.Getpriority(unix.PRIO_PROCESS, 0)
				if !errors.Is(refused, unix.EXDEV) || continued != nil {
					t.Errorf("got %v and %v, want EXDEV and success", refused, continued)
				}
			})
		})
	}
	threads.Wait()

	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(time.Millisecond) {
		server.mutex.Lock()
		left := len(server.listeners)
		server.mutex.Unlock()
		if left == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d listeners outlived their threads", left)
		}
	}
}
