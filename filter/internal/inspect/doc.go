// Package inspect looks inside the connections to hosts that have request rules
// or secrets. It terminates TLS, relays each request that the gateway allows,
// replaces placeholders with their secrets, signs AWS requests again, and masks the
// secrets in replies.
//
// Rules see a request's method and path, but not its query or body, apart from the
// refs of a git push. A server that gives a secret back in a form of its own, such as
// hex or in pieces, reveals it.
package inspect
