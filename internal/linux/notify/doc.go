// Package notify makes system calls on behalf of a sandbox that has no
// namespaces: those that make and aim sockets, and those that change a file's
// metadata, which Landlock does not judge.
//
// The command can rewrite its memory and its descriptors between a check and
// the call. So the broker reads each argument once, and acts on its own copy of
// the socket or file. It never lets a call go on because of what it saw.
//
// For a sandbox that has namespaces it only observes, or has a call made again for less.
//
// Without namespaces there is no IPv6, no UDP but DNS, and no datagram socket of the Unix
// family. A process that makes itself non-dumpable cannot be read, so its calls fail.
package notify
