package e2e

import (
	"cmp"
	"os"
	"runtime"
	"slices"
)

// backendVariable names the backend under test: native, bwrap, native-weak, landlock, seatbelt,
// or gVisor, which is weak native under scripts/in-gvisor.
const backendVariable = "CARREL_E2E_BACKEND"

var (
	defaultBackend = map[string]string{"linux": "native", "darwin": "seatbelt"}[runtime.GOOS]
	backend        = cmp.Or(os.Getenv(backendVariable), defaultBackend)
)

// The weak backends are not named: auto must find them, on a host that allows no better.
var backendFlags = map[string][]string{
	"native":      {"--backend", "native"},
	"bwrap":       {"--backend", "bwrap"},
	"native-weak": {"--weak"},
	"landlock":    {"--weak"},
	"gVisor":      {"--weak"},
}[backend]

// feature is something that some backends are documented not to have.
type feature struct {
	name    string
	without []string
}

var (
	denialsInGrants = feature{"denials beneath a grant", []string{"landlock"}}
	mounts          = feature{"a file tree of its own", []string{"landlock", "seatbelt"}}
	ownNetwork      = feature{"a way for clients that ignore the proxy", []string{"seatbelt"}}
	ipv6Inside      = feature{"IPv6 inside", []string{"seatbelt"}}
	manyGrants      = feature{"room for thousands of grants", []string{"seatbelt"}}
)

func (f feature) present() bool { return !slices.Contains(f.without, backend) }

// or picks the outcome that the backend under test must give.
func (f feature) or(with, without string) string {
	if f.present() {
		return with
	}
	return without
}

// documentedSkip starts the message of a skip that needs no line in tests/skips.txt.
const documentedSkip = "as documented, "

// needs skips a test on a backend that is documented not to have the feature.
func (w *world) needs(f feature) {
	w.Helper()
	if !f.present() {
		w.Skipf(documentedSkip+"%s does not have %s", backend, f.name)
	}
}

// needsIsolation skips a test unless the suite has mount and network namespaces of its own.
// Only in the containers of scripts/in-docker is it expected to have none.
func (w *world) needsIsolation() {
	w.Helper()
	if stage == stageIsolated {
		return
	}
	if os.Getenv("CARREL_E2E_IN_DOCKER") != "" {
		w.Skip(documentedSkip + "Docker gives the suite no namespaces of its own")
	}
	lacks(w.T, "namespaces for the suite")
}

// What a probe gets from a wall.
var (
	refused  = ownNetwork.or("EACCES", "EPERM")
	absent   = mounts.or("ENOENT", refused)
	readOnly = mounts.or("EROFS", refused)
	denied   = refused
)
