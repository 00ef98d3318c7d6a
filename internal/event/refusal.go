package event

// Refusal is a change to a path, or a connection to a socket, that the sandbox's mounts or the rules of a git
// folder do not allow.
type Refusal struct {
	Cause Cause
	// Path is canonical. From is the source of a rename or a link, if Cause is OtherMount or ThrownAway.
	Path, From string
	// Why is set if Cause is GitFolder.
	Why string
}

// Cause says why a change fails.
type Cause int

const (
	// ReadOnly is EROFS.
	ReadOnly Cause = iota
	// Pinned is EBUSY: the path is a mount point, or leads to a denied path.
	Pinned
	// OtherMount is EXDEV.
	OtherMount
	// CopiedInstead takes back an OtherMount, because the program has gone on to copy the file.
	CopiedInstead
	// GitFolder is a change in a git folder that the host's git would obey, or that belongs to someone else.
	GitFolder
	// ThrownAway is a move from a workspace to the throw-away home.
	ThrownAway
	// HostSocket is a connection to a Unix socket that is hidden or closed, if the host has one at Path.
	HostSocket
)
