package forkexec

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
)

func TestAFailureIsKeptWhenTheChildExitsDuringTheNextRequest(t *testing.T) {
	pid, conn, err := Fork(child.Options{}, -1)
	if err != nil {
		t.Fatal(err)
	}
	defer Reap(pid, nil)
	defer conn.Close()

	// The first list waits until the second has begun to arrive, and then fails.
	failing := &List{}
	failing.Add(unix.SYS_RECVFROM, Supervisor, Int(0), Int(0), Int(unix.MSG_PEEK))
	failing.Add(unix.SYS_FCHDIR, Int(-1))
	first := conn.Ask(child.Request{Op: child.Run, Flags: child.ExitOnFailure}, failing)

	tooLargeToQueue := &List{}
	tooLargeToQueue.Add(unix.SYS_CHDIR, Str(strings.Repeat("x", 16<<20)))
	conn.Ask(child.Request{Op: child.Run}, tooLargeToQueue)

	_, err = first.Wait()
	if failure, ok := errors.AsType[*Error](err); !ok || failure.Errno != unix.EBADF {
		t.Errorf("got %v, want the failure of fchdir", err)
	}
}
