package draft

import (
	"os"

	"golang.org/x/sys/unix"
)

// markOffset is the one byte that is locked. No other program has a use for it.
const markOffset = 0x63617272656c

func setMark(folder *os.File) error {
	return unix.FcntlFlock(folder.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: markOffset, Len: 1})
}

func isMarked(path string) bool {
	folder, err := os.Open(path)
	if err != nil {
		return false // then it cannot have been marked either
	}
	defer folder.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: markOffset, Len: 1}
	return unix.FcntlFlock(folder.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}
