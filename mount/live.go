package mount

import (
	"maps"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// WithGrant returns the policy of a running sandbox after one more Read or Write grant, and the grant's canonical
// path. It returns p itself if p gives as much already.
//
// The grant is a delta. Beneath its path the denials and the protected names are looked up again, because that part
// of the host is about to be mounted. Everywhere else the answers stay those of the mounts that exist, whatever has
// changed on the host since.
func (p *Policy) WithGrant(grant Rule) (next *Policy, canonical string, err error) {
	r := p.workingCopy()
	m := match{rule: &grant, spelled: grant.Path, resolution: r.host.resolve(grant.Path)}
	if m.err != nil {
		return nil, "", missingGrant(m)
	}
	if grant.Effect == Write && p.inDraft(m.path) {
		return nil, "", grant.Origin.Errorf("%s is in a draft, whose changes reach the host only by `carrel apply`",
			m.path)
	}
	if grant.Effect == Write {
		r.writable[m.path] = true
	}
	if r.plantable(m.links) != nil {
		return p, m.path, r.checkPlanted([]match{m})
	}
	if allowed, _ := p.accessAt(m.path).allows(grant.Effect); allowed {
		return p, m.path, nil
	}
	if err := r.addLiveGrant(m); err != nil {
		return nil, "", err
	}
	next = p.keepBeneath(m, r.Policy)
	next.rules = append(slices.Clip(p.rules), grant)
	return next, m.path, nil
}

// workingCopy returns a resolver that can change a copy of p.
func (p *Policy) workingCopy() *resolver {
	copied := *p
	copied.writable = maps.Clone(p.writable)
	copied.throughLinks = slices.Clip(p.throughLinks)
	copied.protected = nil
	copied.warnings = nil
	copied.nodes = make(map[string]*node, len(p.nodes))
	for path, n := range p.nodes {
		copied.nodes[path] = new(*n)
	}
	return &resolver{Policy: &copied, host: host{}}
}

// addLiveGrant repeats the steps of Resolve, for the part of the host that one grant covers.
func (r *resolver) addLiveGrant(grant match) error {
	r.refreshBeneath(grant.path)
	if err := r.addGrant(grant); err != nil {
		return err
	}
	if err := r.checkNoOverlayBeneath(grant.path); err != nil {
		return err
	}
	denials, err := r.matchAgain(grant.path, DenyRead, DenyWrite)
	if err != nil {
		return err
	}
	for _, m := range denials {
		if err := r.addDenial(m); err != nil {
			return err
		}
	}
	if allowed, by := r.accessAt(grant.path).allows(grant.rule.Effect); !allowed {
		return by.origin().Errorf("this denies %s, and a grant does not lift it", grant.path)
	}
	beneath := slices.DeleteFunc(denials, func(m match) bool { return !fsutil.Within(m.path, grant.path) })
	if err := r.checkDenials(beneath); err != nil {
		return err
	}
	if grant.rule.Effect != Write {
		return nil
	}
	if err := r.checkLinksStaySafe(grant.path); err != nil {
		return err
	}
	depth := r.request.ProtectDepth
	if workdir := r.host.resolve(r.request.Workdir).path; !overlap(workdir, grant.path) {
		// The search would find nothing here, and the agent could make it fail.
		depth = 0
	}
	return r.addProtected(depth)
}

// refreshBeneath brings the nodes at and beneath top up to date with the host. An earlier grant there is dropped if
// its path now holds another kind of thing, or nothing.
func (r *resolver) refreshBeneath(top string) {
	for path, n := range r.nodes {
		if !fsutil.Within(path, top) {
			continue
		}
		var now facts
		if r.host.resolve(parent(path)).path == parent(path) {
			now = r.host.lstat(path)
		}
		if now.kind != n.kind {
			*n = node{denyRead: n.denyRead, denyWrite: n.denyWrite, waypoint: n.waypoint, private: n.private}
		}
		n.facts = now
	}
}

// checkNoOverlayBeneath refuses a grant that would expose, without its private layer, an optional overlay that was
// missing at the start. The layer cannot be added now, because no limit would count it.
func (r *resolver) checkNoOverlayBeneath(top string) error {
	overlays, err := r.matchAgain(top, Overlay)
	for _, m := range overlays {
		if m.err == nil && fsutil.Within(m.path, top) && !r.accessAt(m.path).overlaid {
			return m.rule.Origin.Errorf("the overlay %s has appeared, and cannot be mounted while the agent runs; "+
				"start again", m.path)
		}
	}
	return err
}

// matchAgain looks up the rules with some effects, and returns the matches that lie above or beneath top, or lead
// through it. No glob walks anywhere else, so nothing that the agent does in its other folders can make this fail.
func (r *resolver) matchAgain(top string, effects ...Effect) ([]match, error) {
	rules := slices.DeleteFunc(slices.Clone(r.rules), func(rule Rule) bool {
		return !slices.Contains(effects, rule.Effect)
	})
	matches, err := r.match(rules, top)
	return slices.DeleteFunc(matches, func(m match) bool {
		leadsThrough := slices.ContainsFunc(m.links, func(l link) bool { return fsutil.Within(l.path, top) }) ||
			slices.ContainsFunc(m.left, func(path string) bool { return fsutil.Within(path, top) })
		return !overlap(m.path, top) && !leadsThrough
	}), err
}

// checkLinksStaySafe refuses a write grant that would let the agent replace a symlink that another grant, or its
// home, is spelled through. The next run would follow the new link.
func (r *resolver) checkLinksStaySafe(top string) error {
	for _, m := range r.throughLinks {
		for _, l := range m.links {
			stillGranted, _ := r.accessAt(parent(m.path)).allows(m.rule.Effect)
			if fsutil.Beneath(l.path, top) && !stillGranted {
				return m.rule.Origin.Errorf("the agent could have planted the symlink %s by the next run, and this "+
					"is spelled through it; name %s here, or grant a folder without the link", l.path, m.path)
			}
		}
	}
	return nil
}

// keepBeneath returns p with only these parts of changed: all at and beneath the grant's path, and the symlinks that
// it is spelled through. That is exactly what the grant's Addition mounts.
func (p *Policy) keepBeneath(grant match, changed *Policy) *Policy {
	next := *p
	next.writable = changed.writable
	next.throughLinks = changed.throughLinks
	next.nodes = maps.Clone(p.nodes)
	for path, n := range changed.nodes {
		if fsutil.Within(path, grant.path) {
			next.nodes[path] = n
		}
	}
	for _, l := range grant.links {
		if !fsutil.Within(l.path, grant.path) {
			n := node{facts: facts{kind: symlink, linkText: l.text}}
			if known := p.nodes[l.path]; known != nil {
				n = *known
			}
			n.spelling = true
			next.nodes[l.path] = &n
		}
	}
	next.protected = slices.Clone(p.protected)
	for _, entry := range changed.protected {
		if fsutil.Within(entry.Path, grant.path) && !slices.Contains(p.protected, entry) {
			next.protected = append(next.protected, entry)
		}
	}
	next.warnings = slices.Clone(p.warnings)
	for _, warning := range changed.warnings {
		if !slices.Contains(next.warnings, warning) {
			next.warnings = append(next.warnings, warning)
		}
	}
	return &next
}
