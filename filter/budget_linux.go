package filter

import "io"

// listenerPool bounds the listeners that are opened in sandboxes for the names that they look up.
var listenerPool = pool{eighths: 1, cost: 1, minimum: 24}

// countedListener gives its place in a budget back when it is closed.
type countedListener struct {
	io.Closer
	budget *budget
}

func (l countedListener) Close() error {
	defer l.budget.add(-1)
	return l.Closer.Close()
}
