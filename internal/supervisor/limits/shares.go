package limits

// Shares bound what the kernel counts by user or for the whole host, for a sandbox that has namespaces.
type Shares struct {
	// Counters are values for the files in /proc/sys/user, each of which bounds one user namespace and those below it.
	Counters map[string]int64
	// Terminals bounds the sandbox's /dev/pts. 0 leaves it alone.
	Terminals int64
}
