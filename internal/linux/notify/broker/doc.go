// Package broker makes system calls on behalf of a sandbox that has no namespaces. There are two kinds.
//
// Some calls are not checked by Landlock, so the broker is their wall: those that create, bind and connect
// sockets, change a file's metadata, or watch a folder. It acts on its own copy of the socket or file,
// and never lets such a call continue.
//
// Others give the sandbox what namespaces would: datagram sockets, /dev/shm, terminals, and true answers
// from access and getsockname. A call that is about something else continues. That decides nothing: a command
// that changes the arguments afterwards meets Landlock, or a socket that leads only to the broker.
package broker
