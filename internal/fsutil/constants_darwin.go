package fsutil

import "golang.org/x/sys/unix"

const searchOnly = unix.O_RDONLY

// bytesToRead is FIONREAD.
const bytesToRead = 0x4004667f
