package mount

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func (r *resolver) checkOverlay(m match) error {
	if m.kind != folder && !m.rule.Draft || m.path == "/" {
		return m.rule.Origin.Errorf("%s cannot be overlaid; name a folder other than /", m.path)
	}
	// A copy keeps its owner, and the sandbox knows no user but the caller.
	var stat unix.Stat_t
	if unix.Lstat(m.path, &stat) == nil && int(stat.Uid) != os.Geteuid() {
		r.warnings = append(r.warnings, fmt.Sprintf("%s: %s belongs to another user, "+
			"whose files and folders stay read-only in it", m.rule.Origin, m.path))
	}
	return nil
}
