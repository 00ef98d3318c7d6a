package stdio

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const pathOnly = unix.O_PATH

// pathOf returns "" if the path cannot be had.
func pathOf(fd int) string {
	path, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
	return path
}
