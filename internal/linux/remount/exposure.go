package remount

import (
	"fmt"

	"github.com/carrel-sandbox/carrel/mount"
)

// Exposure tells the user what the command could do before a guard was remounted. It is "" for a path that is denied
// only for writing and has appeared, since package protected reports that on every backend.
func Exposure(guard mount.Guard) string {
	format := "%s was replaced on the host during the run, which left it writable for a moment (%s); " +
		"check that the command did not change it"
	switch {
	case guard.Op == mount.Hide && guard.Absent:
		format = "%s appeared during the run, and was open to the command until carrel hid it (%s); " +
			"the command may have read or written it"
	case guard.Op == mount.Hide:
		format = "%s was replaced on the host during the run, which left it readable for a moment (%s); " +
			"assume that the command has read it, and keep such a file in a denied folder"
	case guard.Absent:
		return ""
	}
	return fmt.Sprintf(format, guard.Path, guard.Origin)
}
