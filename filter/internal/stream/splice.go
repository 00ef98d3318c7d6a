package stream

import (
	"io"
	"sync/atomic"
)

// maxSplices bounds the copies in this process that use splice(2) at one time. Each takes a
// pipe of 1 MiB. Once a user's pipes have 64 MiB together, all of that user's new pipes are tiny.
const maxSplices = 16

var splices atomic.Int32

// copyBulk copies n bytes, or all that come if n is UntilEOF.
func copyBulk(to io.Writer, from io.Reader, n int64) (err error) {
	if splices.Add(1) <= maxSplices {
		defer splices.Add(-1)
	} else {
		splices.Add(-1)
		// io.Copy uses splice only if it sees two TCP connections.
		to, from = struct{ io.Writer }{to}, struct{ io.Reader }{from}
	}
	if n == UntilEOF {
		_, err = io.Copy(to, from)
	} else {
		_, err = io.CopyN(to, from, n)
	}
	return err
}
