package mount

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"
)

// addDenial denies the path of a match, and marks the links and folders that it is spelled through.
func (r *resolver) addDenial(m match) error {
	switch {
	case m.barrier != "":
		// The agent may have closed the folder itself, to open it again later.
		m.path = m.barrier
		m.facts = facts{kind: folder}
	case m.dangling != "":
		// Otherwise the command could create the file through the link.
		r.deny(m.dangling, r.host.lstat(m.dangling), DenyRead, m.rule)
	case errors.Is(m.err, fs.ErrNotExist) && m.rule.Presence == Promised:
		m.facts = facts{kind: regular}
	case m.err != nil && !errors.Is(m.err, fs.ErrNotExist) &&
		!errors.Is(m.err, unix.ENOTDIR) && !errors.Is(m.err, unix.ELOOP):
		return m.rule.Origin.Errorf("cannot look up %s: %w", m.spelled, m.err)
	}
	if m.rule.builtIn && m.err != nil {
		return nil
	}
	if !errors.Is(m.err, unix.ELOOP) {
		r.deny(m.path, m.facts, m.rule.Effect, m.rule)
	}
	for _, l := range m.links {
		r.node(l.path, facts{kind: symlink, linkText: l.text}).waypoint = m.rule
	}
	for _, path := range m.left {
		r.node(path, facts{kind: folder}).waypoint = m.rule
	}
	return nil
}

func (r *resolver) deny(path string, found facts, effect Effect, rule *Rule) {
	if n := r.node(path, found); effect == DenyRead {
		n.denyRead = firmer(n.denyRead, rule)
	} else {
		n.denyWrite = firmer(n.denyWrite, rule)
	}
}

// checkDenials deals with the denials that no mount can fully enforce: those of a missing path, or of a file with
// other hard links. Each is refused, watched or warned of.
func (r *resolver) checkDenials(matches []match) error {
	for _, m := range matches {
		if !m.rule.Effect.denies() || m.rule.Origin.Key == StoreKey || m.rule.Origin.Key == WarningsKey {
			continue
		}
		around := r.accessAt(parent(m.path))
		if m.err != nil && around.write && m.rule.Presence == Required && m.dangling == "" && m.barrier == "" {
			return m.rule.Origin.Errorf("%s does not exist, so the command could create it; create it first, "+
				"or write {path: ..., optional: true}", m.path)
		}
		// The kernel tells no one of what the host adds beneath an overlay.
		if errors.Is(m.err, fs.ErrNotExist) && around.overlaid && !around.drafted() &&
			m.rule.Effect == DenyRead && !m.rule.builtIn {
			return m.rule.Origin.Errorf("%s does not exist, and in an overlay it could not be hidden if it appeared; "+
				"create it first, or remove the rule", m.path)
		}
		// A path that is denied for reading is hidden when it appears, by its Guard. It may be the user's own file.
		if m.err != nil && around.write && m.barrier == "" && m.rule.Presence == Optional && m.rule.Effect == DenyWrite {
			r.protected = append(r.protected,
				Protected{Path: m.path, Grant: r.grantAbove(m.path), Absent: true, Origin: m.rule.Origin})
		}
		if m.hardLinked && (around.write || around.read && m.rule.Effect == DenyRead) {
			r.warnings = append(r.warnings, fmt.Sprintf("%s: %s has other hard links, "+
				"and the rule binds only this path", m.rule.Origin, m.path))
		}
	}
	return nil
}
