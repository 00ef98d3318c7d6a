//go:build linux && !amd64

package pid1

import "golang.org/x/sys/unix"

const hasVfork = false

//go:nosplit
func vfork() int { return -int(unix.ENOSYS) }
