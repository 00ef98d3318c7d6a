// Package rename lets a command rename one of the host's folders in a draft.
//
// An overlay that a user has mounted refuses that with EXDEV, on which `git mv` and Node's rename give
// up. It does rename a folder that is wholly in its upper layer. So before the call goes on, the
// folder's contents are moved into a new folder, which then takes its name.
//
// That changes nothing which the command could not change itself, and the call is then made by the
// kernel as usual. So a command that rewrites its arguments meanwhile gains nothing.
package rename
