package draft

import (
	"hash/crc32"
	"os"

	"golang.org/x/sys/unix"
)

// markOf returns a lock on one byte. Each store has its own, since a folder such as /home holds those of many users.
func markOf(store Store, kind int16) *unix.Flock_t {
	return &unix.Flock_t{Type: kind, Start: int64(crc32.ChecksumIEEE([]byte(store))), Len: 1}
}

func setMark(folder *os.File, store Store) error {
	return unix.FcntlFlock(folder.Fd(), unix.F_OFD_SETLK, markOf(store, unix.F_RDLCK))
}

func isMarked(path string, store Store) bool {
	folder, err := os.Open(path)
	if err != nil {
		return false // then it cannot have been marked either
	}
	defer folder.Close()
	lock := markOf(store, unix.F_WRLCK)
	return unix.FcntlFlock(folder.Fd(), unix.F_OFD_GETLK, lock) == nil && lock.Type != unix.F_UNLCK
}
