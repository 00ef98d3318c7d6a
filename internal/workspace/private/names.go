package private

import (
	"runtime"
	"strconv"
)

// Hostname is the machine's name inside, where a backend can set it.
const Hostname = "carrel"

// OwnFolder is where a plan has the files that carrel generates for itself.
const OwnFolder = "/.carrel"

// GitConfig is the name, in OwnFolder, of git's settings.
const GitConfig = "/gitconfig"

// WgetConfig is the name, in OwnFolder, of wget's settings.
const WgetConfig = "/wgetrc"

// RuntimeFolder returns the folder of a user's control sockets, which no sandbox may see. Linux has abstract sockets
// and needs none. The name depends on no variable, so that every run hides the same folder, and it is short, as a
// socket's path must be.
func RuntimeFolder(uid int) string {
	if runtime.GOOS == "linux" {
		return ""
	}
	return "/private/tmp/carrel-" + strconv.Itoa(uid)
}
