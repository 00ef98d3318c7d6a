package fsutil

import "golang.org/x/sys/unix"

// searchOnly opens a folder with the fewest rights that the *at calls need.
const searchOnly = unix.O_RDONLY

// bytesToRead is FIONREAD.
const bytesToRead = 0x4004667f
