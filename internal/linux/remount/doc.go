// Package remount lays a denial again when the host undoes it.
//
// A mount sits on a directory entry, not on a name. When a process outside
// renames a new file over a denied one, as git config and sed -i do, the kernel
// drops the mount in every namespace. When it renames the old file away, the
// mount goes along. Either way the name is bare until it is covered again, and a
// command that polls for that moment can win it.
package remount
