package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

func missingGrant(m match) error {
	switch {
	case m.rule.Presence == Optional:
		return nil
	case errors.Is(m.err, fs.ErrNotExist):
		return m.rule.Origin.Errorf("%s does not exist; create it, or write {path: ..., optional: true}", m.path)
	}
	return m.rule.Origin.Errorf("cannot look up %s: %w", m.spelled, m.err)
}

func plantedOnWayToFolder(origin profiles.Origin, planted *link) error {
	return origin.Errorf("the agent could have planted the symlink %s; remove it, "+
		"or name the folder that it leads to", planted.path)
}

func (r *resolver) addGrant(m match) error {
	switch {
	case m.rule.Effect == Device:
		return r.addDevice(m)
	case fsutil.Within(m.path, "/proc"), fsutil.Within(m.path, "/dev") && !fsutil.Within(m.path, "/dev/shm"):
		return m.rule.Origin.Errorf("%s cannot be granted, because the sandbox has a /proc and a /dev of its own; "+
			"name a device under filesystem.devices", m.path)
	case m.rule.Effect == Connect && m.kind != socket:
		return m.rule.Origin.Errorf("%s is not a socket; name the socket itself", m.path)
	}
	n := r.node(m.path, m.facts)
	if m.rule.Effect == Overlay {
		if err := r.checkOverlay(m); err != nil {
			return err
		}
		n.overlay = m.rule
	}
	if n.read == nil || n.read.builtIn || n.read.Yields && !m.rule.givesWay() {
		n.read = m.rule
	}
	if m.rule.Effect == Write && (n.write == nil || m.rule.Shared) {
		n.write = m.rule
	}
	if m.rule.Effect == Connect {
		n.connect = m.rule
	}
	r.addSpelling(m.links)
	if len(m.links) > 0 && !m.rule.builtIn {
		r.throughLinks = append(r.throughLinks, m)
	}
	if m.path == "/" {
		return r.addTopLevel(m.rule)
	}
	return nil
}

func (r *resolver) addDevice(m match) error {
	switch {
	case slices.Contains(DeviceFiles(), m.path):
		return nil
	case !fsutil.Beneath(m.path, "/dev"), m.kind != special && m.kind != folder,
		// These lead to other terminals, and to other agents' shared memory.
		fsutil.Within(m.path, "/dev/pts"), m.path == "/dev/ptmx", fsutil.Within(m.path, "/dev/shm"):
		return m.rule.Origin.Errorf("%s is not a device that can be granted; name one in /dev, "+
			"or a folder of them such as /dev/dri", m.path)
	}
	n := r.node(m.path, m.facts)
	n.read = m.rule
	n.write = m.rule
	n.device = m.rule
	r.addSpelling(m.links)
	return nil
}

// addTopLevel gives each entry of "/" a node. A grant of "/" mounts them one by
// one, so that the root stays the sandbox's own and never holds the host's /proc.
func (r *resolver) addTopLevel(rule *Rule) error {
	entries, err := os.ReadDir("/")
	if err != nil {
		return rule.Origin.Errorf("cannot list /: %w", err)
	}
	for _, entry := range entries {
		path := "/" + entry.Name()
		if found := r.host.lstat(path); found.err == nil {
			r.node(path, found).spelling = found.kind == symlink
		}
	}
	return nil
}

// checkPlanted accepts a grant through a link that the agent could have made
// only if the other grants give as much already.
func (r *resolver) checkPlanted(planted []match) error {
	for _, m := range planted {
		a := r.accessAt(m.path)
		switch {
		case m.rule.Effect == Read && a.read, m.rule.Effect == Write && a.write, m.rule.Effect == Overlay && a.overlaid:
			r.addSpelling(m.links)
		case m.globbedLink:
			r.warnings = append(r.warnings, fmt.Sprintf("%s: %s is left out, because a glob follows no symlink; "+
				"grant it by name if it is meant", m.rule.Origin, m.spelled))
		case m.rule.Effect == Overlay:
			return plantedOnWayToFolder(m.rule.Origin, r.plantable(m.links))
		case !m.rule.builtIn:
			return m.rule.Origin.Errorf("the symlink %s leads to %s, outside the other grants, "+
				"and the agent could have planted it; remove the link, or grant that path by its own name",
				r.plantable(m.links).path, m.path)
		}
	}
	return nil
}
