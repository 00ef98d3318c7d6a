package sbpl

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// One name that macOS does not know makes it refuse the whole profile. Each name
// here was read in the public source that it is listed under.
var vocabulary = map[string]string{
	"Chromium, sandbox/policy/mac/common.sb and renderer.sb": `
		version allow deny default with param literal subpath prefix require-all extension
		signal target self process-info* nvram* iokit-get-properties
		file-read* file-read-metadata file-write* file-write-data file-write-unlink file-ioctl
		file-map-executable vnode-type mach-lookup global-name network-outbound
		sysctl-read sysctl-write sysctl-name sysctl-name-prefix`,
	"WebKit, com.apple.WebKit.NetworkProcess.sb.in": `
		file-write-create xpc-service-name-prefix local remote tcp`,
	"Codex, seatbelt_base_policy.sbpl and restricted_read_only_platform_defaults.sbpl": `
		process-fork same-sandbox pseudo-tty ipc-posix-sem file-test-existence DIRECTORY`,
	"srt, src/sandbox/macos-sandbox-utils.ts": `
		message ipc-posix-shm system-socket socket-domain AF_UNIX unix-socket network-bind network-inbound`,
	"nono, crates/nono/src/sandbox/macos.rs": `
		process-exec*`,
	"sandy, the description of its macOS backend": `
		file-link file-clone system-fcntl fcntl-command`,
}

// namesIn returns each word of a profile that is neither a string nor a number.
func namesIn(t *testing.T, text string) []string {
	t.Helper()
	names := map[string]bool{}
	for pending := parse(t, text); len(pending) > 0; pending = append(pending[1:], pending[0].list...) {
		if f := pending[0]; !f.quoted && strings.Trim(f.word, "0123456789") != "" {
			names[f.word] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func TestEveryNameIsKnownFromAPublicProfile(t *testing.T) {
	var known []string
	for _, names := range vocabulary {
		known = append(known, strings.Fields(names)...)
	}
	slices.Sort(known)
	text := generate(t, fullRequest("x")).Text
	if got := namesIn(t, text); !slices.Equal(got, known) {
		t.Errorf("the profile uses\n%v\nand the vocabulary is\n%v", got, known)
	}
	for _, misspelled := range []string{"(deny file-link*)", `(allow signal (require-all (tagret self)))`} {
		if slices.Equal(namesIn(t, text+misspelled), known) {
			t.Errorf("%s goes unnoticed", misspelled)
		}
	}
}
