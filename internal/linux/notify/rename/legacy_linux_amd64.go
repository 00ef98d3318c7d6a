package rename

import "golang.org/x/sys/unix"

// legacyCalls are those that newer architectures never had.
func legacyCalls() []int { return []int{unix.SYS_RENAME} }
