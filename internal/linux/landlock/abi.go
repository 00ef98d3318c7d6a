package landlock

// ABI is a version of Landlock. It is 0 if the kernel has none.
type ABI int

// The versions that brought what carrel uses.
const (
	// Usable is the first under which a file can be moved to another folder.
	Usable   ABI = 2
	Truncate ABI = 3
	Scopes   ABI = 6
	Sockets  ABI = 9
)
