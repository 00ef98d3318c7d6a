// Package forkexec has a forked process make system calls that its parent has prepared.
//
// Go code cannot run between fork and exec, and executing a fresh program to set a
// sandbox up would cost more than all the rest of the start. So the parent builds a
// List of calls, and sends it over a socket to a Child, which runs down the list.
//
// A List copies every argument. It can hold no pointer into the parent's memory.
package forkexec
