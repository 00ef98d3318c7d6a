// Package nested serves an inner sandbox that asks for more than it may have, and
// would stop if it were refused. It uses ptrace to restart the call without the cgroup
// flag, or with a read-only /proc.
//
// This is a convenience and enforces nothing: the restarted call passes the filter
// again, and the kernel itself refuses root a writable /proc.
package nested
