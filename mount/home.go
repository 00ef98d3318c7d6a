package mount

import "github.com/carrel-sandbox/carrel/internal/fsutil"

// addHomeSource counts a persistent home among the folders that the agent can write.
func (r *resolver) addHomeSource() error {
	rule := r.request.HomeSource
	if rule.Path == "" {
		return nil
	}
	found := r.host.resolve(rule.Path)
	r.homeSource = found.path
	r.writable[found.path] = true
	if len(found.links) > 0 {
		rule.Effect = Write
		r.throughLinks = append(r.throughLinks, match{rule: &rule, resolution: found})
	}
	switch planted := r.plantable(found.links); {
	case planted != nil:
		return plantedOnWayToFolder(rule.Origin, planted)
	case found.err == nil && found.kind != folder:
		return rule.Origin.Errorf("%s is not a folder", found.path)
	case fsutil.Within(r.home, found.path):
		return rule.Origin.Errorf("%s is or holds your own home folder; name one for the agent, "+
			"such as ~/homes/${name}", found.path)
	}
	return nil
}

// checkHomeSource refuses the rules that the persistent home would get round or hide.
func (r *resolver) checkHomeSource(matches []match) error {
	if r.homeSource == "" {
		return nil
	}
	if n := r.nodes[r.home]; !r.accessAt(r.home).private || n.kind == absent && r.accessAt(parent(r.home)).read {
		return r.request.HomeSource.Origin.Errorf(
			"it cannot replace %s, because of a grant on that folder; remove one of the two", r.home)
	}
	for _, m := range matches {
		switch {
		case !m.rule.Effect.denies():
		case fsutil.Within(m.path, r.homeSource):
			return m.rule.Origin.Errorf("%s is in the agent's home, where all is writable; move it out", m.path)
		case m.rule.Effect == DenyWrite && m.rule.Origin.Line > 0 &&
			fsutil.Within(m.path, r.home) && r.accessAt(m.path).private:
			return m.rule.Origin.Errorf("%s would be the agent's own file, in its home, where all is writable; "+
				"grant yours for reading, or remove the rule", m.path)
		}
	}
	return nil
}
