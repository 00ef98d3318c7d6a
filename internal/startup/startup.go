// Package startup tunes Go's runtime for a program that starts one sandbox and then mostly waits.
// Only package main imports it, so a program that uses the API is left alone.
//
// It imports only runtime, so that it is initialised before the packages that allocate.
package startup

import "runtime"

// processors is how many the program began with.
var processors int

func init() {
	// A start is one step after another, but the scheduler would move it from processor to processor.
	// Each move wakes a thread, and each processor takes pages of its own for every size of object.
	processors = runtime.GOMAXPROCS(1)
	growStack(false)
}

// UseAllProcessors ends the time on one processor.
func UseAllProcessors() { runtime.GOMAXPROCS(processors) }

// growStack makes the stack as large as a start needs, while it is almost empty. To move a deep
// stack, the runtime looks up each of its functions, which pages in much of the binary's tables.
//
//go:noinline
func growStack(touch bool) {
	if touch { // never, but the frame has room for it
		var room [24 << 10]byte
		runtime.KeepAlive(&room)
	}
}
