// Package linux locks a sandbox down, and starts commands in it. All three Linux backends are built on it.
//
// Lockdown.steps lists all that happens between fork and exec, in order.
// testdata/plain-start.txt has the system calls that this comes to for a plain start.
package linux
