// Package child is the code that runs in a fork of the supervisor: in the
// sandbox's init, in a command before its exec, and in short-lived helpers.
//
// The fork of a Go program has no runtime. It must not allocate, grow its stack,
// take a lock or store a pointer, so every function that it calls is nosplit.
//
// A child knows nothing about the sandbox. It waits on a socket for programs,
// which are lists of system calls that package forkexec has encoded, and runs them.
// A program holds offsets and no pointers, so the child needs none of its
// parent's memory. Besides that, a child can start commands and reap them.
//
// This package must not import os, directly or not. See reexec_linux.go.
package child
