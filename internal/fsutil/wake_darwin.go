package fsutil

import "syscall"

// ContinueOnInput does nothing: macOS cannot send SIGCONT for a socket, so only its shell continues a stopped process.
func ContinueOnInput(syscall.Conn, bool) {}
