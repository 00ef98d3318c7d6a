package notify

import (
	"errors"

	"golang.org/x/sys/unix"
)

// A Handler serves a trapped call. It returns nil if it made the call successfully on the
// caller's behalf, a unix.Errno to fail it, or one of the two errors below. Any other
// error fails the call with EACCES. Handlers run concurrently.
type Handler func(*Call) error

var (
	// ErrContinue passes the call to the next handler. After the last, the kernel makes the call.
	ErrContinue = errors.New("continue the system call")
	// ErrAnswered says that the handler has already sent the caller its result.
	ErrAnswered = errors.New("the system call was answered")
)

// Handlers lists the handlers of each system call, in the order in which they run.
type Handlers map[int]chain

type chain struct {
	handlers []Handler
	mayBlock bool
}

// Add appends a handler for each of the given system call numbers. Each call gets a goroutine, so the
// handler may block.
func (h Handlers) Add(handler Handler, numbers ...int) {
	for _, number := range numbers {
		h[number] = chain{append(h[number].handlers, handler), true}
	}
}

// AddQuick is Add for a handler that never waits for the sandbox. It runs on the thread that receives
// the calls, which is several times faster, and holds up the command's other calls meanwhile.
func (h Handlers) AddQuick(handler Handler, numbers ...int) {
	for _, number := range numbers {
		h[number] = chain{append(h[number].handlers, handler), h[number].mayBlock}
	}
}

// handle fails a call that has no handler, because the filter may have trapped it to enforce a rule.
func (h Handlers) handle(c *Call) error {
	handlers := h[c.Number()].handlers
	if len(handlers) == 0 {
		return unix.ENOSYS
	}
	for _, handler := range handlers {
		result := handler(c)
		if !errors.Is(result, ErrContinue) {
			return result
		}
	}
	return ErrContinue
}
