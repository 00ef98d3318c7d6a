package explain

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/policy"
)

// hostSocket explains a connection that failed. It returns false unless the host has a socket there that is not granted.
func hostSocket(p *policy.Policy, path string) (Answer, bool) {
	answer := Path(p, path, false)
	info, err := os.Lstat(answer.Path)
	if err != nil || info.Mode().Type() != fs.ModeSocket || slices.Contains(p.Plan.Sockets, answer.Path) {
		return answer, false
	}
	if answer.Allowed || !strings.HasPrefix(answer.Rule.Key, "filesystem.deny_") {
		answer.Why = "not in network.unix_sockets"
		answer.Remedy = addTo("network.unix_sockets", answer.Path)
	}
	return answer, true
}
