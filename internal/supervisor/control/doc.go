// Package control is the line to a running sandbox's supervisor, which ps, stop,
// grant and other agents' gateways use. Each run listens on one Unix socket, and
// there is no other shared state.
//
//	caller                          supervisor
//	   |  request, one JSON line ------> |
//	   | <------- reply, one JSON line   |   with a connected socket, for dial
//	   | <---------------- end of file   |   for stop, once the run is over
//
// For watch, more replies follow. For session, package remote takes the connection over.
//
// Whoever reaches the socket can widen the sandbox. So each side checks that the
// other is the same user, and the socket is where no sandbox can connect to it.
package control
