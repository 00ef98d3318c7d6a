// Package sbpl turns a mount plan into a deny-by-default profile for Seatbelt,
// the sandbox of macOS. It asks nothing of the host, so it runs on any system.
//
// The profile relies on three rules of the language: the last rule that matches
// an operation wins; a rule for a named operation beats one for its wildcard,
// whatever their order; and a rule with no filter matches everything.
//
// These are not enforced:
//
//   - Whether a path exists can be probed. The names in / and /dev show, as does
//     the metadata of each folder above a grant.
//   - Rules bind paths. A hard link made before the run is judged by its own path.
//   - Loopback is the host's. Seatbelt's "localhost" also admits a listener on
//     every interface, so a served port may be reachable from the network.
//   - A host socket in a writable folder can be moved into the scratch folder,
//     and connected to there.
//   - POSIX semaphores, shared memory and notifications are shared with the
//     user's other processes, other sandboxes included.
//   - trustd runs outside, and may fetch a URL that a certificate names.
//   - The host's addresses show, as do the name and owner of a process whose id
//     is guessed.
//
// The tests judge profiles by a model of the language, not by macOS itself.
package sbpl
