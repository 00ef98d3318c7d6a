// Package sandbox runs commands so that they see only the paths and reach only
// the hosts that a profile lists.
//
// A Sandbox stays until it is stopped, and runs any number of Process values.
// A Cmd is one of each, shaped like os/exec: its sandbox ends with its command.
//
// The calling process is the sandbox's supervisor and gateway. When it ends,
// everything inside is killed. Any number of goroutines may run sandboxes at once.
//
// No hook in main is needed. Where carrel executes the calling program again as
// a helper, it takes it over while its packages are initialised.
//
// All that it exports is stable API.
package sandbox
