// Package policy resolves a profile once, for one caller, into the value that every backend and every report reads.
//
// The packages below it each have one job. Resolve uses environ, gitconfig, secrets and trust. The packages
// program, explain and footprint only read a finished Policy.
package policy

import (
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/policy/environ"
	"github.com/carrel-sandbox/carrel/internal/policy/secrets"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Caller is the environment, working directory and user that a profile is resolved for.
type Caller = caller.Caller

// Policy is all that one sandbox may do. It never changes, and shares no memory with the profile that it came from.
// A live grant derives a new one: see live.go.
type Policy struct {
	Name   string
	Caller Caller
	// Workdir is canonical. Home is spelled as in the caller's HOME.
	Workdir, Home string
	// Path is the PATH inside.
	Path string

	// Files answers for single paths, and Plan lists the mounts that enforce its answers.
	Files *mount.Policy
	Plan  *mount.Plan
	// Quarantine renames a protected name that appears during the run.
	Quarantine bool
	// HasGitSettings means that the plan has a generated gitconfig.
	HasGitSettings bool

	Hosts *filter.Rules
	// Inspection is nil unless some host has request rules or secrets.
	Inspection *filter.Inspection
	// Roots are trusted beside the system's.
	Roots []*x509.Certificate
	// SecretFiles are the canonical paths of the secrets' files.
	SecretFiles []string

	Limits []limits.Limit
	// Log is a canonical path, the name of a descriptor, or empty.
	Log string
	// Trace reports the files that are refused.
	Trace bool
	// ExplainWrites names the rule behind each refused write. Only trace: false turns it off.
	ExplainWrites bool
	// Profiles and ProfileFile are the profile's Given and OwnFile.
	Profiles    []string
	ProfileFile string

	warnings  []string
	system    mount.System
	temporary string
	variables environ.Selection
	hints     limits.Hints
	// draftLimit is in bytes. generated and copies are for WithDraftCopies.
	draftLimit int64
	generated  []mount.File
	copies     map[string]string
	// privateFolders are those of filesystem.private, and addedToPath is how many folders env.path has put on Path.
	privateFolders []mount.Rule
	addedToPath    int
	// A live grant needs these three.
	expander expander
	network  profiles.Network
	secrets  secrets.Sources
	// publishedLater counts the last entries of network.Publish, which WithPublished added.
	publishedLater int
}

// Scratch names the folder that a run has on a backend without mounts.
func (p *Policy) Scratch(run string) private.Folder {
	return private.Name(p.Caller.Getenv("TMPDIR"), run)
}

// Warnings returns what the user should know before the command starts.
func (p *Policy) Warnings() []string {
	warnings := slices.Concat(p.Files.Warnings(), p.warnings)
	for _, guard := range p.Plan.Guards {
		// Such a file is hidden by a mount of its own, which the kernel drops when the host renames a new file over it.
		if slices.Contains(p.SecretFiles, guard.Path) {
			warnings = append(warnings, fmt.Sprintf("%s: %s is in a granted folder, where a file that replaces it can "+
				"be read for a moment; if it is rotated, give it a folder of its own", guard.Origin, guard.Path))
		}
	}
	return warnings
}
