// Package remount mounts a denial again when the host has removed it.
//
// A mount sits on a directory entry, not on a name. When a process outside renames a new file over a denied one, as
// editors and sed -i do, the kernel drops the mount in every namespace. When it renames the old file away, the mount
// goes along. Either way the name is uncovered until it is remounted, and a command that polls for that moment usually
// wins. So each remount is reported.
package remount
