// Package broker makes system calls on behalf of a sandbox that has no namespaces:
// those that create, bind and connect sockets, and those that change a file's metadata.
// Landlock checks neither. The broker acts on its own copy of the socket or file.
//
// Such a sandbox has no IPv6, no UDP but DNS, and no Unix datagram sockets.
package broker
