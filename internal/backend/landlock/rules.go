package landlock

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/mount"
)

type access string

const (
	list  access = "list"
	read  access = "read"
	write access = "write"
	// use is write without the making or removing of names.
	use access = "use"
)

// rule allows something at and beneath a path. Landlock has no other kind.
type rule struct {
	path     string
	access   access
	isFolder bool
	// optional rules were found by looking, so the path may be gone or closed.
	optional bool
}

// hole is a folder inside a read grant that is to stay closed.
type hole struct {
	path string
	// listable says that the names in it are no secret.
	listable bool
}

func rulesFor(spec *backend.Spec) ([]rule, error) {
	if spec.Plan.Nested {
		return nil, errors.New("the landlock backend cannot let the command make namespaces; " +
			"remove `nested`, or allow user namespaces on this host")
	}
	holes, err := holesIn(spec.Plan)
	if err != nil {
		return nil, err
	}
	rules := []rule{
		{path: spec.Scratch.Home(), access: write, isFolder: true},
		{path: spec.Scratch.Temporary(), access: write, isFolder: true},
		{path: spec.Scratch.Own(), access: read, isFolder: true},
	}
	for _, step := range spec.Plan.Steps {
		switch {
		case step.Op == mount.BindRead:
			rules = readAround(rules, rule{path: step.Path, access: read, isFolder: step.IsFolder}, holes)
		case step.Op == mount.BindWrite:
			rules = append(rules, rule{path: step.Path, access: write, isFolder: step.IsFolder})
		case step.Op == mount.BindDevice:
			rules = append(rules, rule{path: step.Path, access: use, isFolder: step.IsFolder})
		case spec.Plan.IsKeptHome(step):
			rules = append(rules, rule{path: spec.Plan.HomeSource, access: write, isFolder: true})
		// Landlock itself closes the memory, environment and descriptors of processes outside.
		case step.Op == mount.Proc:
			rules = append(rules, rule{path: step.Path, access: read, isFolder: true})
		case step.Op == mount.Devices:
			for _, path := range mount.DeviceFiles() {
				rules = append(rules, rule{path: path, access: write, optional: true})
			}
		// The host's files take the place of these. Without resolv.conf, resolvers ask loopback and try no search domains.
		case step.Op == mount.Generated && slices.Contains([]string{"/etc/passwd", "/etc/group", "/etc/hosts"}, step.Path):
			if path, err := filepath.EvalSymlinks(step.Path); err == nil {
				rules = append(rules, rule{path: path, access: read, optional: true})
			}
		}
	}
	return rules, nil
}

// holesIn finds what the plan takes back out of a grant. Landlock cannot deny, so a hole is made by
// granting each entry around it, and a file that the host adds beside it later stays closed. That would
// break a grant of the user's, so only carrel's own exceptions become holes, and the user's are errors.
func holesIn(plan *mount.Plan) ([]hole, error) {
	var holes []hole
	var writable []string
	for _, step := range plan.Steps {
		beneathWrite := slices.ContainsFunc(writable, func(grant string) bool { return fsutil.Beneath(step.Path, grant) })
		guard := slices.IndexFunc(plan.Guards, func(g mount.Guard) bool { return g.Path == step.Path })
		switch {
		case step.Op == mount.BindOverlay:
			return nil, step.Origin.Errorf("the landlock backend cannot overlay %s, as it has no mounts; "+
				"grant it for reading, or allow user namespaces on this host", step.Path)
		case step.Op == mount.BindWrite:
			writable = append(writable, step.Path)
		case step.CreateIn != "" || step.Op == mount.Generated:
		case guard >= 0 && plan.Guards[guard].Protected: // only reported
		case (step.Origin.Key == mount.StoreKey || step.Origin.Key == mount.WarningsKey) && !beneathWrite:
			holes = append(holes, hole{step.Path, true})
		case guard >= 0:
			return nil, step.Origin.Errorf("the landlock backend cannot deny %s beneath a grant; "+
				"move it out of the granted folder, or grant only the folders beside it", step.Path)
		case beneathWrite:
			return nil, step.Origin.Errorf("the landlock backend cannot keep %s apart beneath a write grant; "+
				"grant only the folders beside it", step.Path)
		case step.Op == mount.Hide || step.Op == mount.Private:
			holes = append(holes, hole{step.Path, step.Op == mount.Hide})
		}
	}
	return holes, nil
}

// readAround appends the rules that allow reading all of a grant but its holes.
func readAround(rules []rule, grant rule, holes []hole) []rule {
	holes = slices.DeleteFunc(slices.Clone(holes), func(h hole) bool { return !fsutil.Within(h.path, grant.path) })
	switch {
	case len(holes) == 0:
		return append(rules, grant)
	case holes[0].path == grant.path:
		return rules
	case !slices.ContainsFunc(holes, func(h hole) bool { return !h.listable }):
		rules = append(rules, rule{path: grant.path, access: list, isFolder: true})
	}
	entries, _ := os.ReadDir(grant.path) // what cannot be listed stays closed
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			rules = readAround(rules, rule{filepath.Join(grant.path, entry.Name()), read, entry.IsDir(), true}, holes)
		}
	}
	return rules
}
