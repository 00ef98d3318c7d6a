package namespaces

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/mount"
)

// annex holds the write grants that cannot be at their own paths. A Landlock
// ruleset never grows, and this is in a folder that it lets the command write beneath.
const annex = "/dev/.granted"

// Add mounts one more grant.
func (b *Box) Add(a *mount.Addition) error {
	at, path := a.Grant, a.Grant.Path
	// Its mounts would not be in the tree that mounter.Nest keeps in every inner namespace.
	if b.Spec.Plan.Nested && slices.ContainsFunc(a.Tree.Guards, func(g mount.Guard) bool { return !g.Protected }) {
		return fmt.Errorf("%s holds a denied path, which with nested cannot be kept in a later grant; add it to the profile and start again", path)
	}
	if i := slices.IndexFunc(b.annexed, func(granted string) bool { return strings.HasPrefix(granted, path+"/") }); i >= 0 {
		return fmt.Errorf("%s holds %s, which was granted during the run and could no longer be written; grant the folders beside it", path, b.annexed[i])
	}
	if at.Op == mount.BindWrite && landlockFor(b.Spec.Plan) >= landlock.Usable && !b.Spec.Plan.WritesAbove(path) {
		if unix.Faccessat(b.live.Root, "."+path, unix.F_OK, 0) == nil {
			return fmt.Errorf("%s is there already for reading, and cannot be made writable while the agent runs; add it to the profile and start again", path)
		}
		a.Links = append(a.Links, mount.Step{Op: mount.Symlink, Path: path, Text: annex + path, CreateIn: at.CreateIn})
		at.Path, at.CreateIn = annex+path, b.annexBase()
	}
	if err := b.live.Add(a, at).RunInChild(); err != nil {
		return fmt.Errorf("cannot mount %s in the running sandbox: %w; see that the agent has nothing of its own in the way", path, err)
	}
	if at.Path != path {
		b.annexed = append(b.annexed, path)
	}
	if len(a.Tree.Guards) == 0 {
		return nil
	}
	err := b.guardAt(at.Path, a)
	if err != nil {
		b.Spec.Relaid(mount.Guard{}, err)
	}
	return err
}

// annexBase is the mount that /dev lies in: bubblewrap gives it one of its own.
func (b *Box) annexBase() string {
	var root, devices unix.Stat_t
	if cmp.Or(unix.Fstat(b.live.Root, &root), unix.Fstatat(b.live.Root, "dev", &devices, 0)) == nil && root.Dev != devices.Dev {
		return "/dev"
	}
	return "/"
}

// guardAt holds the new mount by descriptor, since the command can rename the private folders above it.
func (b *Box) guardAt(mounted string, a *mount.Addition) error {
	grant := a.Grant.Path
	live, err := b.live.At(mounted)
	if err != nil {
		return fmt.Errorf("cannot watch %s: %w", grant, err)
	}
	b.held = append(b.held, live)
	var inside, outside unix.Stat_t
	if cmp.Or(unix.Fstat(live.Root, &inside), unix.Stat(grant, &outside)) != nil || inside.Dev != outside.Dev || inside.Ino != outside.Ino {
		return errors.New(grant + " was moved while it was being granted")
	}
	guards := slices.Clone(a.Tree.Guards)
	for i, g := range guards {
		guards[i].Path, guards[i].Grant = strings.TrimPrefix(g.Path, grant), "/"
	}
	return b.guard(live, guards, func(g mount.Guard, err error) {
		g.Path = grant + g.Path
		b.Spec.Relaid(g, err)
	})
}
