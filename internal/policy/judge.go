package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Answer is what a policy says about one of the host's paths.
type Answer struct {
	mount.Verdict
	// Why is the rule that decided, or why none did. Mend says what would allow a denied path.
	Why, Mend string
	// Unlisted means that the path lacks only an entry in filesystem.read or write: no rule denies it on purpose.
	Unlisted bool
}

// Judge answers for reading or writing a path, which may be relative to the working directory.
func (p *Policy) Judge(path string, write bool) Answer {
	a, key := Answer{Verdict: p.Files.Read(p.absolute(path))}, "filesystem.read"
	if write {
		a.Verdict, key = p.Files.Write(p.absolute(path)), "filesystem.write"
	}
	grant := a.Path
	if _, err := os.Lstat(grant); err != nil && write {
		grant = filepath.Dir(grant)
	}
	isOwn := slices.ContainsFunc(p.Plan.Steps, func(s mount.Step) bool { return s.Op == mount.Generated && s.Path == a.Path }) ||
		fsutil.Within(a.Path, "/proc")
	switch a.Why, a.Mend = a.Rule.String(), fmt.Sprintf("add %q to %s", grant, key); {
	case isOwn && !write, slices.Contains(mount.DeviceFiles(), a.Path):
		a.Allowed, a.Why, a.Mend = true, "the sandbox has its own", ""
	case a.Allowed:
		a.Mend = ""
	case a.Overlaid && !isOwn:
		a.Allowed, a.Why, a.Mend = true, a.Why+"; the write is private, so the host does not get it", ""
	case isOwn:
		a.Why, a.Mend = "the sandbox has its own", ""
	case a.Protected != "":
		a.Mend = fmt.Sprintf("add %q to filesystem.unprotect", a.Protected)
	case strings.HasPrefix(a.Rule.Key, "filesystem.deny_"):
		a.Mend = "remove that rule, or grant a path beneath it"
	case a.Rule.Key == "filesystem.system":
		a.Unlisted = true
	case a.Rule != profiles.Origin{}:
		a.Mend = ""
	case fsutil.Beneath(a.Path, "/dev") && !fsutil.Within(a.Path, "/dev/shm"):
		a.Why, a.Mend = "not in filesystem.devices", fmt.Sprintf("add %q to filesystem.devices", a.Path)
	case a.Private:
		a.Unlisted, a.Why = true, "not in "+key+"; the sandbox has a private folder there"
	default:
		a.Unlisted, a.Why = true, "not in "+key
	}
	return a
}

// IsScratch reports whether a new file at a canonical path would land in a private folder.
func (p *Policy) IsScratch(path string) bool {
	_, err := os.Lstat(path)
	return err != nil && p.Files.Write(path).Private && slices.ContainsFunc(p.Plan.Steps, func(s mount.Step) bool {
		return s.Path == filepath.Dir(path) && (s.Op == mount.Private || s.Op == mount.Folder)
	})
}
