// Package landlock builds Landlock rulesets as prepared system calls, which
// go-landlock cannot: it restricts the calling process, and this is for a fork.
//
// Landlock does not judge stat, chmod or other metadata calls, and cannot deny a
// path beneath one that it allows.
package landlock
