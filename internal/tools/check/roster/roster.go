// Package roster gathers the agents that `carrel check` compares.
package roster

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
	"github.com/carrel-sandbox/carrel/internal/tools/srt"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Roster is the agents that some profiles make.
type Roster struct {
	Agents  []footprint.Footprint
	Invalid []Invalid
	Notes   []string
}

// Invalid is a profile that makes no agent, or a run that does not answer.
type Invalid struct {
	Profile string `json:"profile,omitempty"`
	// Name is the run's, or one of several that the profile was given.
	Name  string `json:"name,omitempty"`
	Run   string `json:"run,omitempty"`
	Error string `json:"error"`
}

func (i Invalid) String() string {
	switch {
	case i.Run != "":
		return "run " + i.Run + ": " + i.Error
	case i.Name != "":
		return fmt.Sprintf("%s, as %s: %s", i.Profile, i.Name, i.Error)
	case strings.HasPrefix(i.Error, i.Profile+":"):
		return i.Error
	}
	return i.Profile + ": " + i.Error
}

// member is a profile on its way to being an agent.
type member struct {
	reference string
	// listed means that it was found in a folder, and not asked for by itself.
	listed    bool
	name      string
	profile   *profiles.Profile
	notes     srt.Notes
	footprint footprint.Footprint
	err       error
}

// Load makes an agent of each profile, or of each in a folder. With names, a
// profile that uses ${name} makes one of each, and if none does, all do.
func Load(references, names []string) (Roster, error) {
	members, err := list(references)
	if err != nil {
		return Roster{}, err
	}
	inParallel(members, func(_ int, m *member, _ *mount.Survey) {
		m.profile, m.err = srt.Load([]string{m.reference}, "", &m.notes)
	})
	var r Roster
	for _, m := range members {
		r.Notes = append(r.Notes, m.notes.Warnings...)
	}
	self := caller.Self()
	members = named(r.withoutBases(members), names)
	inParallel(members, func(i int, m *member, survey *mount.Survey) {
		if m.err == nil {
			m.footprint, m.err = footprintOf(m.profile, self, i+1, survey)
			m.footprint.Profile = cmp.Or(m.footprint.Profile, m.reference) // two pipes are two agents
			m.profile = nil                                                // it is larger than its footprint
		}
	})
	for _, m := range members {
		if m.err != nil {
			r.Invalid = append(r.Invalid, Invalid{Profile: m.reference, Name: m.name, Error: m.err.Error()})
		} else {
			r.Agents = append(r.Agents, m.footprint)
		}
	}
	return r, nil
}

func list(references []string) (members []member, err error) {
	for _, reference := range references {
		if !isFolder(reference) {
			members = append(members, member{reference: reference})
			continue
		}
		entries, err := os.ReadDir(reference)
		if err != nil {
			return nil, err
		}
		before := len(members)
		for _, entry := range entries {
			// Editors keep their locks and drafts in dotfiles.
			name := entry.Name()
			isProfile := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
			if isProfile && name[0] != '.' && !entry.IsDir() {
				file := strings.TrimSuffix(reference, "/") + "/" + name
				members = append(members, member{reference: file, listed: true})
			}
		}
		if len(members) == before {
			return nil, fmt.Errorf("%s holds no .yaml, .yml or .json file; name the profiles, or their folder",
				reference)
		}
	}
	return members, nil
}

// isFolder lets a named profile go before a folder of that name, which is often its workspace.
func isFolder(reference string) bool {
	_, err := os.Lstat(filepath.Join(profiles.Folder(), reference+".yaml"))
	if err == nil && !strings.Contains(reference, "/") {
		return false
	}
	info, err := os.Stat(reference)
	return err == nil && info.IsDir()
}

// withoutBases leaves out a folder's files that are there only to be extended.
// As agents, they would all write the folder that the check is run from.
func (r *Roster) withoutBases(members []member) []member {
	extended := map[string]bool{}
	for _, m := range members {
		if m.err == nil && len(m.profile.Files) > 0 {
			for _, file := range m.profile.Files[1:] {
				extended[filepath.Clean(file)] = true
			}
		}
	}
	return slices.DeleteFunc(members, func(m member) bool {
		isBase := m.listed && m.err == nil && extended[filepath.Clean(m.profile.Files[0])] && !hasPlace(m.profile)
		if isBase {
			r.Notes = append(r.Notes, m.reference+" is checked only as a part of the profiles that extend it; "+
				"if it is run by itself, name it too")
		}
		return isBase
	})
}

// hasPlace reports whether a profile has anything of its own for others to reach.
func hasPlace(p *profiles.Profile) bool {
	isFixed := func(w profiles.Path) bool { return strings.IndexAny(w.Path, "/~$") == 0 }
	return p.Workdir.Value != "" || p.Home.Value != "" || len(p.Network.Publish) > 0 ||
		slices.ContainsFunc(p.Filesystem.Write, isFixed)
}

func named(members []member, names []string) (all []member) {
	isTemplate := func(m member) bool { return m.err == nil && policy.IsTemplate(m.profile) }
	hasTemplate := slices.ContainsFunc(members, isTemplate)
	for _, m := range members {
		if len(names) == 0 || m.err != nil || hasTemplate && !isTemplate(m) {
			all = append(all, m)
			continue
		}
		for _, name := range names {
			profile := *m.profile
			profile.Name = profiles.Text{Value: name, Origin: profiles.Origin{Key: "--names"}}
			all = append(all, member{reference: m.reference, name: name, profile: &profile})
		}
	}
	return all
}

func inParallel(members []member, do func(int, *member, *mount.Survey)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			var survey mount.Survey
			for i := int(next.Add(1) - 1); i < len(members); i = int(next.Add(1) - 1) {
				do(i, &members[i], &survey)
			}
		})
	}
	workers.Wait()
}
