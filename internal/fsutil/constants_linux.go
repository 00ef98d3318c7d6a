package fsutil

import "golang.org/x/sys/unix"

const searchOnly = unix.O_PATH

// bytesToRead is FIONREAD.
const bytesToRead = unix.TIOCINQ
