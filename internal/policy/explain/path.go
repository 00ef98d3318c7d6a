// Package explain says why a policy allows or refuses a path, and what would change that. It enforces nothing.
package explain

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Answer is what a policy says about one of the host's paths.
type Answer struct {
	mount.Verdict
	// Why is the rule that decided, or the reason why none did.
	Why string
	// Remedy says what would allow a denied path, if anything would.
	Remedy string
	// Unlisted means that no rule denies the path on purpose: it only lacks an entry in filesystem.read or write.
	Unlisted bool
}

const sandboxHasItsOwn = "the sandbox has its own"

// Path answers for reading or writing a path, which may be relative to the working directory.
func Path(p *policy.Policy, path string, write bool) Answer {
	judge := p.Files.Read
	if write {
		judge = p.Files.Write
	}
	verdict := judge(fsutil.Join(p.Workdir, path))
	answer := Answer{Verdict: verdict, Why: verdict.Rule.String()}
	isOwn := isGenerated(p.Plan, verdict.Path) || fsutil.Within(verdict.Path, "/proc")
	switch {
	case isOwn && !write, slices.Contains(mount.DeviceFiles(), verdict.Path):
		answer.Allowed = true
		answer.Why = sandboxHasItsOwn
	case verdict.Allowed:
	case isOwn:
		answer.Why = sandboxHasItsOwn
	case verdict.Drafted:
		answer.Allowed = true
		answer.Why += "; the write goes to the draft, so the host gets it only by `carrel apply`"
	case verdict.Overlaid:
		answer.Allowed = true
		answer.Why += "; the write is private, so the host does not get it"
	default:
		return refusal(verdict, write)
	}
	return answer
}

// refusal finds the remedy for a path that is not allowed.
func refusal(verdict mount.Verdict, write bool) Answer {
	key := "filesystem.read"
	grant := verdict.Path
	if write {
		key = "filesystem.write"
		if !exists(grant) {
			grant = filepath.Dir(grant)
		}
	}
	answer := Answer{Verdict: verdict, Why: verdict.Rule.String()}
	switch {
	case verdict.Protected != "":
		answer.Remedy = addTo("filesystem.unprotect", verdict.Protected)
	case strings.HasPrefix(verdict.Rule.Key, "filesystem.deny_"):
		answer.Remedy = "remove that rule, or grant a path beneath it"
	case verdict.Rule.Key == "filesystem.system":
		answer.Unlisted = true
		answer.Remedy = addTo(key, grant)
	case verdict.Rule != profiles.Origin{}:
		// carrel's own denials, of the log for one, cannot be lifted.
	case fsutil.Beneath(verdict.Path, "/dev") && !fsutil.Within(verdict.Path, "/dev/shm"):
		answer.Why = "not in filesystem.devices"
		answer.Remedy = addTo("filesystem.devices", verdict.Path)
	default:
		answer.Unlisted = true
		answer.Remedy = addTo(key, grant)
		answer.Why = "not in " + key
		if verdict.Private {
			answer.Why += "; the sandbox has a private folder there"
		}
	}
	return answer
}

func addTo(key, value string) string { return fmt.Sprintf("add %q to %s", value, key) }

func isGenerated(plan *mount.Plan, path string) bool {
	return slices.ContainsFunc(plan.Steps, func(s mount.Step) bool { return s.Op == mount.Generated && s.Path == path })
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// IsScratch reports whether a new file at a canonical path would land in a private folder.
func IsScratch(p *policy.Policy, path string) bool {
	if exists(path) || !p.Files.Write(path).Private {
		return false
	}
	return slices.ContainsFunc(p.Plan.Steps, func(s mount.Step) bool {
		return s.Path == filepath.Dir(path) && (s.Op == mount.Private || s.Op == mount.Folder && !s.Sealed)
	})
}

func isSealed(plan *mount.Plan, folder string) bool {
	return slices.ContainsFunc(plan.Steps, func(s mount.Step) bool { return s.Sealed && s.Path == folder })
}
