// Package filter decides which hosts a sandbox may reach, and is the gateway
// that carries its traffic there.
//
// Compile turns a profile's network section into Rules. Every way in (HTTP, CONNECT,
// SOCKS5, DNS and direct connections) ends at one function, Rules.decide, whose
// verdict is a Decision. The parsers of the protocols are in the packages below internal.
//
// The gateway looks inside TLS only for hosts with request rules or secrets, so any
// other that fronts for more hosts still reaches them. Behind an upstream proxy, it
// cannot check the addresses that a name resolves to.
//
// It is not stable API: its names are for carrel's other packages.
package filter
