package backend

import "github.com/carrel-sandbox/carrel/internal/event"

// Access is a use of a path that the command is about to make.
type Access struct {
	Act Act
	// Path is absolute, but not canonical.
	Path string
	// Root, if set, is where the supervisor can see the command's own file tree.
	Root string
	// Refusal is set, and nothing else, for a write that is about to fail.
	Refusal *event.Refusal
}

// Act is what an Access does.
type Act string

// The acts. Create leaves a path that exists alone, as mkdir does.
const (
	Look    Act = "look"
	Read    Act = "read"
	Execute Act = "execute"
	Create  Act = "create"
	Write   Act = "write"
	Remove  Act = "remove"
	// Reach is a connection to a port of the host's loopback that the sandbox does not have. Path is localhost:PORT.
	Reach Act = "reach"
)

// Writes reports whether the act changes a file or a folder.
func (a Act) Writes() bool { return a == Create || a == Write || a == Remove }

// Accesses carries each access to the supervisor, which reports it and decides nothing.
type Accesses struct {
	// Seen has the accesses. The receiver closes each one's Done once the command may go on.
	Seen chan SeenAccess
	// Ended is closed when no one receives any more.
	Ended <-chan struct{}
}

// SeenAccess is an access for which the command is waiting.
type SeenAccess struct {
	Access
	Done chan struct{}
}

// Report returns once the supervisor has seen the access.
func (a Accesses) Report(access Access) {
	seen := SeenAccess{access, make(chan struct{})}
	select {
	case a.Seen <- seen:
		<-seen.Done
	case <-a.Ended:
	}
}
