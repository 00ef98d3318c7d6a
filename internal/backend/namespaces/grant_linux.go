package namespaces

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/gvisor"
	"github.com/carrel-sandbox/carrel/mount"
)

// lateGrants holds the write grants that cannot be at their own paths. A Landlock
// ruleset never grows, and this is in a folder that it lets the command write beneath.
const lateGrants = "/dev/.granted"

// Mount mounts one more grant.
func (s *Sandbox) Mount(a *mount.Addition) error {
	at := a.Grant
	path := at.Path
	if gvisor.IsKernel() {
		return fmt.Errorf("gVisor cannot mount in a running sandbox; add %s to the profile and start again", path)
	}
	// Its mounts would not be in the tree that mounts.Nest keeps in every inner namespace.
	if s.spec.Plan.Nested && slices.ContainsFunc(a.Tree.Guards, func(g mount.Guard) bool { return !g.Protected }) {
		return fmt.Errorf("%s holds a denied path, which with nested cannot be kept in a later grant; "+
			"add it to the profile and start again", path)
	}
	if i := slices.IndexFunc(s.linked, func(granted string) bool { return strings.HasPrefix(granted, path+"/") }); i >= 0 {
		return fmt.Errorf("%s holds %s, which was granted during the run and could no longer be written; "+
			"grant the folders beside it", path, s.linked[i])
	}
	if at.Op == mount.BindWrite && usesLandlock(s.spec.Plan) && !s.spec.Plan.WritesAbove(path) {
		if unix.Faccessat(s.live.Root, "."+path, unix.F_OK, 0) == nil {
			return fmt.Errorf("%s is there already for reading, and cannot be made writable while the agent runs; "+
				"add it to the profile and start again", path)
		}
		link := mount.Step{Op: mount.Symlink, Path: path, Text: lateGrants + path, CreateIn: at.CreateIn}
		withLink := *a
		withLink.Links = append(slices.Clip(a.Links), link)
		a = &withLink
		at.Path = link.Text
		at.CreateIn = s.mountOfDev()
	}
	if err := s.live.Add(a, at).RunInChild(); err != nil {
		return fmt.Errorf("cannot mount %s in the running sandbox: %w; see that the agent has nothing of its own in the way", path, err)
	}
	if at.Path != path {
		s.linked = append(s.linked, path)
	}
	if len(a.Tree.Guards) == 0 {
		return nil
	}
	err := s.keepGrantMounted(at.Path, a)
	if err != nil {
		s.remounted(mount.Guard{}, err)
	}
	return err
}

// mountOfDev returns the mount that /dev lies in: bubblewrap gives it one of its own.
func (s *Sandbox) mountOfDev() string {
	var root, devices unix.Stat_t
	rootErr := unix.Fstat(s.live.Root, &root)
	devicesErr := unix.Fstatat(s.live.Root, "dev", &devices, 0)
	if rootErr == nil && devicesErr == nil && root.Dev != devices.Dev {
		return "/dev"
	}
	return "/"
}

// keepGrantMounted holds the new mount by descriptor, since the command can rename the private folders above it.
func (s *Sandbox) keepGrantMounted(mounted string, a *mount.Addition) error {
	grant := a.Grant.Path
	live, err := s.live.At(mounted)
	if err != nil {
		return fmt.Errorf("cannot watch %s: %w", grant, err)
	}
	s.opened = append(s.opened, live)
	var inside, outside unix.Stat_t
	insideErr := unix.Fstat(live.Root, &inside)
	outsideErr := unix.Stat(grant, &outside)
	if insideErr != nil || outsideErr != nil || inside.Dev != outside.Dev || inside.Ino != outside.Ino {
		return errors.New(grant + " was moved while it was being granted")
	}
	guards := slices.Clone(a.Tree.Guards)
	for i, g := range guards {
		guards[i].Path = strings.TrimPrefix(g.Path, grant)
		guards[i].Grant = "/"
	}
	return s.keepMounted(live, grant, guards)
}
