package mounts

import (
	"strconv"

	"golang.org/x/sys/unix"

	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/mount"
)

// bounds returns the options of a tmpfs that the command can fill. Empty files
// take the kernel's memory and none of the size, so they are counted too.
func bounds(plan *mount.Plan) []string {
	if plan.PrivateSize == 0 {
		return nil
	}
	const bytesPerFile, spareFiles = 4096, 64
	files := plan.PrivateSize/bytesPerFile + spareFiles + int64(len(plan.Steps))
	return []string{"size", strconv.FormatInt(plan.PrivateSize, 10), "nr_inodes", strconv.FormatInt(files, 10)}
}

// Bound gives the plan's PrivateSize to a tmpfs that another program mounted.
func (e Edit) Bound(path string, plan *mount.Plan) Edit {
	e.reconfigure(path, bounds(plan))
	return e
}

// reconfigure changes the options of the file system that is mounted at path.
func (e Edit) reconfigure(path string, options []string) {
	const flags = unix.FSPICK_CLOEXEC | unix.FSPICK_EMPTY_PATH
	folder := e.open(path)
	context := e.Add(unix.SYS_FSPICK, folder, empty, sys.Int(flags)).Returns("context")
	e.configure(context, options)
	e.Add(unix.SYS_FSCONFIG, context, sys.Int(unix.FSCONFIG_CMD_RECONFIGURE))
	e.Close(context)
	e.Close(folder)
}
