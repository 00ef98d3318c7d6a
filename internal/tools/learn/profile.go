package learn

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/policy/explain"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/tools/scaffold"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Open widens a profile for the run that is learnt from.
func Open(p *profiles.Profile) {
	origin := profiles.Origin{Key: "carrel learn"}
	for _, path := range []string{"/", "~", "/tmp"} {
		p.Filesystem.Write = append(p.Filesystem.Write, profiles.Path{Path: path, Optional: true, Origin: origin})
	}
	// "*" does not cover private and loopback addresses.
	everywhere := []string{
		"*", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7", "127.0.0.0/8",
	}
	for _, hosts := range everywhere {
		p.Network.Allow = append(p.Network.Allow, profiles.Text{Value: hosts, Origin: origin})
	}
	p.Home = profiles.Text{}
}

var presetOf = map[string]string{
	"git": "git", "go": "go", "node": "node", "npm": "node",
	"python": "python", "python3": "python", "pip": "python", "uv": "python",
	"cargo": "rust", "rustc": "rust", "java": "java", "javac": "java", "mvn": "java",
	"claude": "claude-code", "codex": "codex", "gemini": "gemini-cli", "opencode": "opencode",
	"chromium": "chromium",
}

// Presets returns those that fit the programs that ran.
func (n *Notes) Presets() (presets []string) {
	for program := range n.programs {
		if preset := presetOf[program]; preset != "" {
			presets = append(presets, preset)
		}
	}
	slices.Sort(presets)
	return slices.Compact(presets)
}

// Draft returns what the command needed beyond base, which the profile is to extend.
func (n *Notes) Draft(base *policy.Policy, command []string) (draft scaffold.Draft, warnings []string) {
	p := places{home: canonical(base.UsualSite().Home), workdir: base.Workdir}
	entries := func(paths []string) (list []scaffold.Entry) {
		for _, path := range paths {
			entry := scaffold.Entry{Value: p.abbreviate(path)}
			if concern := p.concern(path); concern != "" {
				entry.Comment = "WARNING: this " + concern
				warnings = append(warnings, fmt.Sprintf("warning: the profile grants %s, which %s", path, concern))
			}
			list = append(list, entry)
		}
		return list
	}
	writes := p.fold(n.neededWrites(base, p))
	reads := slices.DeleteFunc(p.fold(n.neededReads(base, p)), func(path string) bool {
		return slices.ContainsFunc(writes, func(w string) bool { return fsutil.Within(path, w) })
	})
	draft.Title = "Learnt from: " + textutil.QuoteAll(command)
	draft.Read = entries(reads)
	draft.Write = entries(writes)
	for _, target := range slices.Sorted(maps.Keys(n.hosts)) {
		if decision, err := base.Hosts.Explain(target); err == nil && !decision.Allowed {
			draft.Allow = append(draft.Allow, scaffold.Entry{Value: target})
		}
	}
	return draft, warnings
}

// grantable leaves out what a rule denies on purpose, and /dev.
func grantable(a explain.Answer) bool {
	return a.Unlisted && !fsutil.Within(a.Path, "/dev")
}

func (n *Notes) neededWrites(base *policy.Policy, p places) (paths []string) {
	for path := range n.written {
		if grantable(explain.Path(base, path, true)) && !p.inAny(path, caches) {
			paths = append(paths, path)
		}
	}
	for path := range n.made {
		_, err := os.Lstat(path)
		folder := canonical(filepath.Dir(path))
		// A new dotfile, or a new file in /tmp, can as well be in the private folder.
		isNewDotfile := strings.HasPrefix(path, p.home+"/.") && (p.tooWide(folder) || err != nil)
		isScratch := isNewDotfile || folder == canonical("/tmp")
		if grantable(explain.Path(base, path, true)) && !isScratch && !p.inAny(path, caches) {
			paths = append(paths, folder)
		}
	}
	return paths
}

func (n *Notes) neededReads(base *policy.Policy, p places) (paths []string) {
	for path := range n.read {
		answer := explain.Path(base, path, false)
		_, err := os.Stat(path)
		if err != nil || !grantable(answer) || p.inAny(answer.Path, caches) || p.tooWideFolder(answer.Path) {
			continue
		}
		// The git preset passes on the user's name and address, so git's settings need no grant.
		name := filepath.Base(path)
		isGitConfig := name == ".gitconfig" || name == "gitconfig" || p.inAny(path, []string{".config/git"})
		if isGitConfig && n.programs["git"] {
			continue
		}
		// The first link that is missing, and the file that it leads to.
		paths = append(paths, answer.Path)
		if !explain.Path(base, canonical(path), false).Allowed {
			paths = append(paths, canonical(path))
		}
	}
	return paths
}

// tooWideFolder is for folders that were only listed or entered, as shells and git do on their way up.
func (p places) tooWideFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && p.tooWide(path)
}
