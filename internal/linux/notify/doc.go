// Package notify receives the system calls that a seccomp filter sends to its
// listener, and answers them. It holds no rules: the packages below it supply handlers.
//
//   - observe reports the paths that a command uses, for --trace.
//   - writes decodes the calls that change a path, and finds out why a mount refuses one.
//   - nested restarts the calls of an inner sandbox that ask for too much.
//   - rename lets a command rename one of the host's folders in a draft.
//   - broker makes sockets and changes metadata for a sandbox without namespaces.
//
// The command can rewrite its memory and its descriptors between a check and the
// call. So a handler that enforces a rule reads each argument once, and acts on its
// own copy. It never lets a call continue because of what it read.
//
// A process that makes itself non-dumpable cannot be read, so its arguments are unavailable.
package notify
