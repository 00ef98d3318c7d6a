// Package writes serves the calls that seccomp.Writes traps: those that create, change,
// rename or remove a path. It lets a Performer make a call that a read-only mount would
// refuse, and otherwise reports why the mounts are about to refuse it.
//
// It enforces nothing. The mounts are the wall, so a call that continues, or that the
// command has disguised by rewriting its memory, fails there.
package writes
