package broker

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// withoutCapabilities runs a handler with only the rights that the command has too.
// A supervisor that is root could otherwise lead it into another user's private folder.
func withoutCapabilities(handler notify.Handler) notify.Handler {
	return func(c *notify.Call) error {
		// Capabilities belong to a thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
		var held [2]unix.CapUserData
		if err := unix.Capget(&header, &held[0]); err != nil {
			return err
		}
		lowered := held
		lowered[0].Effective, lowered[1].Effective = 0, 0
		if lowered == held {
			return handler(c)
		}
		if err := unix.Capset(&header, &lowered[0]); err != nil {
			return err
		}
		defer func() { _ = unix.Capset(&header, &held[0]) }() // they are still permitted
		return handler(c)
	}
}
