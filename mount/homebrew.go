package mount

import (
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// homebrewOf returns the prefix of the Homebrew whose Cellar holds a folder of programs, or "".
func (r *resolver) homebrewOf(programs string) string {
	prefix, _, inCellar := strings.Cut(programs, "/Cellar/")
	if !inCellar || prefix == "" || fsutil.Within(r.home, prefix) {
		return ""
	}
	return prefix
}

// grantHomebrew grants all packages, since each finds its libraries and helpers in the others, through the links
// in opt. The rest of etc, and all of var, hold tokens and databases.
func (r *resolver) grantHomebrew(prefix string) {
	for _, name := range []string{
		"Cellar", "opt", "bin", "include", "lib", "libexec", "share", "Frameworks",
		"etc/ca-certificates", "etc/fonts", "etc/gnutls/cert.pem",
		"etc/openssl@3/cert.pem", "etc/openssl@3/certs", "etc/openssl@3/openssl.cnf",
	} {
		// A link may lead only to what is granted already, as cert.pem does.
		part := child(prefix, name)
		if found := r.host.resolve(part); found.path == part || r.accessAt(found.path).read {
			r.grantTool(part)
		}
	}
}
