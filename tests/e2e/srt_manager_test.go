package e2e

import (
	"fmt"
	"net"
	"slices"
	"testing"
)

// The folders of the SDK's SandboxManagers hold the rules of other commands, which a wrapped one must not change.
func TestAWrappedCommandReachesNoManagersFolder(t *testing.T) {
	w := newWorld(t)
	w.file("../managers/own/violations", "")
	others := w.file("../managers/other/current.json", "{}")
	listener, err := net.Listen("unix", w.path("../managers/own/socket"))
	check(t, err)
	defer listener.Close()
	settings := w.settings(`"filesystem": {"allowWrite": ["../managers/other"]}`)
	try := func(flags []string, s steps) {
		t.Helper()
		args := slices.Concat([]string{"srt"}, backendFlags, flags, []string{"--", probe()}, s.verbs())
		w.carrel(args...).gives(s)
	}

	job := fmt.Sprintf(`{"folder": %q, "settings": %q}`, w.path("../managers/own"), settings)
	wrapped := steps{"read " + others, absent, "write " + others, absent}
	if slices.Contains(backendFlags, "--weak") {
		wrapped = steps{"read " + others, "{}", "write " + others, readOnly}
	}
	try([]string{"--manager", job}, wrapped)
	try([]string{"--settings", settings}, steps{"read " + others, "{}", "write " + others, "ok"})
}
