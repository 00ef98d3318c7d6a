package mount

import (
	"cmp"
	"runtime"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// makePrivate gives the sandbox a mount of its own in place of one of the host's folders.
func (r *resolver) makePrivate(found resolution, op Op) {
	r.node(found.path, found.facts).private = op
	r.addSpelling(found.links)
}

// addUsualPrivate adds the private folders that need no rule.
func (r *resolver) addUsualPrivate() {
	home := r.host.resolve(r.request.Home)
	r.home = home.path
	if r.request.Temporary == "" {
		r.makePrivate(home, Private)
	}
	r.makePrivate(r.host.resolve(cmp.Or(r.request.Temporary, "/tmp")), Private)
	if runtime.GOOS == "linux" {
		r.makePrivate(r.host.resolve("/dev/shm"), Private)
		r.makePrivate(r.host.resolve("/proc"), Proc)
	}
	r.makePrivate(r.host.resolve("/dev"), Devices)
}

const varTmp = "/var/tmp"

// addVarTmp makes /var/tmp private, as /tmp is, unless the sandbox has some of the host's work there. The folders
// around that would look like the host's, and lose what is moved into them.
func (r *resolver) addVarTmp(matches []match) {
	if r.request.System != Linux || r.request.Temporary != "" {
		return
	}
	found := r.host.resolve(varTmp)
	isInTheWay := func(m match) bool {
		return !m.rule.Effect.denies() &&
			(fsutil.Within(found.path, m.path) || m.rule.Effect != Read && fsutil.Within(m.path, found.path))
	}
	workdir := r.host.resolve(r.request.Workdir).path
	if fsutil.Within(r.home, found.path) || fsutil.Within(workdir, found.path) ||
		slices.ContainsFunc(matches, isInTheWay) {
		return
	}
	r.makePrivate(found, Private)
}

// addPrivateFolders adds those of filesystem.private. Each must stand alone: within a grant it would hide the
// host's files, and above one it would look like the host's folder and lose what is moved there.
func (r *resolver) addPrivateFolders() error {
	for _, rule := range r.request.Private {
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
		r.makePrivate(found, Private)
	}
	return nil
}
