// Package gitdir makes a command's writes in a git folder that is mounted read-only.
//
// The host's git obeys some files in that folder, and replaces them by rename, so no mount
// on a single file can protect them. Here the whole folder is read-only, each write is trapped
// with seccomp, and the supervisor makes it on the host's folder if its name allows that. The
// data has one copy, so a killed supervisor loses none of it. docs/git.md has the rules.
//
// The command chooses only the path. The supervisor opens it without following any symlink,
// hands out descriptors of regular files alone, and makes no symlink where the host looks.
// Whatever it does not make itself continues to the kernel, and fails with EROFS.
package gitdir
