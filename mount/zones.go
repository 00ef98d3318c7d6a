package mount

import (
	"maps"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file describes a policy in a form that can be compared with another agent's.

// Grant is the rule that gives some access. The zero value gives none.
type Grant struct {
	Given bool
	// BuiltIn means that the profile does not name the path.
	BuiltIn bool
	Shared  bool
	Origin  profiles.Origin
}

// Zone is a canonical path of the host's, and all beneath it down to the next zone.
type Zone struct {
	Path        string
	IsFile      bool
	Read, Write Grant
}

// Zones returns the host's files as the command can reach them, a folder before
// its contents. The persistent home is among them, though it has another name inside.
func (p *Policy) Zones() []Zone {
	paths := slices.Collect(maps.Keys(p.nodes))
	if p.homeSource != "" && p.nodes[p.homeSource] == nil {
		paths = append(paths, p.homeSource)
	}
	slices.SortFunc(paths, treeOrder)
	var zones []Zone
	above := []level{{path: "/"}}
	for _, path := range paths {
		for !fsutil.Within(path, above[len(above)-1].path) {
			above = above[:len(above)-1]
		}
		outer := above[len(above)-1].access
		n := p.nodes[path]
		here := outer.step(n)
		switch {
		case path == p.homeSource:
			here = access{read: true, write: true, readBy: &p.request.HomeSource, writeBy: &p.request.HomeSource}
		case n.device != nil:
			continue // a device holds no files
		case outer.write && n.kind == absent && n.private == 0:
			continue // no mount covers a missing path
		case outer.write && !here.write && p.homeSource != "" && fsutil.Within(path, p.homeSource):
			continue // no mount hides a part of the persistent home
		}
		read, write := here.readGrant(), here.writeGrant()
		if read != outer.readGrant() || write != outer.writeGrant() || n != nil && n.write != nil {
			zones = append(zones, Zone{Path: path, IsFile: n != nil && n.kind == regular, Read: read, Write: write})
		}
		above = append(above, level{path: path, access: here})
	}
	return zones
}

func (a access) readGrant() Grant  { return grantBy(a.readBy, a.read) }
func (a access) writeGrant() Grant { return grantBy(a.writeBy, a.write) }

func grantBy(rule *Rule, given bool) Grant {
	if !given {
		return Grant{}
	}
	return Grant{Given: true, BuiltIn: rule.builtIn, Shared: rule.Shared, Origin: rule.Origin}
}

// Anchor is a canonical path that a rule depends on. Whoever writes it chooses
// what the rule gives, in this run or the next.
type Anchor struct {
	Path string
	// OnTheWay means a link that the rule is spelled through, or a folder that ".." leads out of.
	OnTheWay bool
	Rule     Rule
	BuiltIn  bool
}

// Anchors returns those of every rule. It looks the profile's own up again, so
// that no run pays to keep them.
func (p *Policy) Anchors() []Anchor {
	var anchors []Anchor
	h := p.survey.host()
	seen := map[string]bool{}
	add := func(path string, onTheWay bool, rule *Rule) {
		seen[path] = true
		anchors = append(anchors, Anchor{Path: path, OnTheWay: onTheWay, Rule: *rule, BuiltIn: rule.builtIn})
	}
	for _, rule := range append(slices.Clip(p.rules), p.request.HomeSource) {
		if rule.Path == "" || rule.Effect == Device {
			continue
		}
		found := h.resolve(rule.Path)
		add(found.path, false, &rule)
		for _, l := range found.links {
			add(l.path, true, &rule)
		}
		for _, path := range found.left {
			add(path, true, &rule)
		}
	}
	for _, path := range slices.SortedFunc(maps.Keys(p.nodes), treeOrder) {
		switch n := p.nodes[path]; {
		case seen[path] || n.device != nil:
		case n.read != nil: // the system's, a tool, or a glob's match
			add(path, false, n.read)
		case n.spelling:
			add(path, true, &Rule{Origin: profiles.Origin{Key: "a link to a built-in grant"}, builtIn: true})
		}
	}
	return anchors
}
