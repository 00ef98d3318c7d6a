package sbpl

// useDevice leaves out the rest of file-write*, which would change a device's mode or owner.
const useDevice operations = "file-read* file-test-existence file-write-data file-ioctl"

// devices allows the harmless devices, the private terminal, and ptys made inside.
func (w *writer) devices(terminal string) {
	// ttyname finds a terminal's name by listing /dev.
	w.allow(listing, w.literal("/dev"))
	w.allow(lookUp, each([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr"}, w.literal)...)
	w.allow(listing, each([]string{"/dev/random", "/dev/urandom", "/dev/autofs_nowait"}, w.literal)...)
	// /dev/tty is never the caller's terminal, as the command has its own session.
	w.allow(useDevice, each([]string{"/dev/null", "/dev/zero", "/dev/dtracehelper", "/dev/tty"}, w.literal)...)
	// Opening /dev/fd/N duplicates the descriptor, and gives no more than it had.
	w.allow(listing+" file-write-data", w.subpath("/dev/fd"))
	if terminal != "" {
		w.allow(useDevice, w.literal(terminal))
	}

	// The kernel gives the extension to the sandbox that made the pty. Without
	// that test the command could read what is typed in the user's other windows.
	madeInside := "(require-all " + w.prefix("/dev/ttys") + ` (extension "com.apple.sandbox.pty"))`
	w.allowEverywhere("pseudo-tty")
	w.allow(listing+" file-write* file-ioctl", w.literal("/dev/ptmx"), madeInside)
}
