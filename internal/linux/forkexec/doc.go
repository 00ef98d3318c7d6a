// Package forkexec prepares system calls in one process to be made in its fork.
//
// The fork of a Go program has no runtime: it must not allocate, grow its stack
// or take a lock. Executing a fresh program would cost more than all the rest
// of a sandbox. So the parent works out every call and its arguments beforehand,
// and the child only runs down the list, as package syscall does before an exec.
package forkexec
