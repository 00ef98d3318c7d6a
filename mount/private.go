package mount

import "github.com/carrel-sandbox/carrel/internal/fsutil"

// addPrivateFolders adds those of filesystem.private. Each must stand alone: within a grant it would hide the
// host's files, and above one it would look like the host's folder and lose what is moved there.
func (r *resolver) addPrivateFolders(rules []Rule) error {
	for _, rule := range rules {
		found := r.host.resolve(rule.Path)
		if n := r.nodes[found.path]; n != nil && n.private == Private {
			continue
		}
		if a := r.accessAt(found.path); a.read || a.private {
			return rule.Origin.Errorf("%s exists inside already, so it cannot be private; remove this entry", found.path)
		}
		for path, n := range r.nodes {
			if fsutil.Within(path, found.path) && (n.read != nil || n.private != 0) {
				return rule.Origin.Errorf("%s cannot be private, since it holds %s; remove one of the two", found.path, path)
			}
		}
		r.node(found.path, found.facts).private = Private
		r.addSpelling(found.links)
	}
	return nil
}
