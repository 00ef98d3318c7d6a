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
type Handlers map[int][]Handler

// Add appends a handler for each of the given system call numbers.
func (h Handlers) Add(handler Handler, numbers ...int) {
	for _, number := range numbers {
		h[number] = append(h[number], handler)
	}
}

// Continue is the handler for a call that is trapped but needs nothing done.
func Continue(*Call) error { return ErrContinue }

// handle fails a call that has no handler, because the filter may have trapped it to enforce a rule.
func (h Handlers) handle(c *Call) error {
	handlers := h[c.Number()]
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
