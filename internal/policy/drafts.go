package policy

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft"
	"github.com/carrel-sandbox/carrel/mount"
)

// DraftStore returns where a caller's drafts are kept.
func DraftStore(who Caller) draft.Store {
	return draft.StoreOf(who.Getenv("XDG_STATE_HOME"), homeOf(who))
}

// WarningsFolder returns where the warnings of a caller's started sandboxes are kept.
func WarningsFolder(who Caller) string { return warningsBeside(DraftStore(who)) }

func warningsBeside(store draft.Store) string { return filepath.Dir(string(store)) + "/warnings" }

func (r *resolver) draftRequest() mount.DraftRequest {
	// Other runs of this user may lack XDG_STATE_HOME, so the usual store is hidden too.
	usual := draft.StoreOf("", r.user.home)
	own := draft.StoreOf(r.caller.Getenv("XDG_STATE_HOME"), r.user.home)
	name := r.policy.Name
	return mount.DraftRequest{
		Stores:   slices.Compact([]string{string(own), string(usual)}),
		Warnings: slices.Compact([]string{warningsBeside(own), warningsBeside(usual)}),
		Path:     func(store, folder string) string { return draft.Store(store).Path(name, folder) },
		Workdir:  r.profile.Filesystem.DraftWorkdir,
	}
}

// DraftRequests says what a run needs of each of its drafts.
func (p *Policy) DraftRequests(kind draft.Kind) []draft.Request {
	var requests []draft.Request
	for _, d := range p.Plan.Drafts {
		requests = append(requests, draft.Request{
			Store: draft.Store(d.Store), Name: p.Name, Folder: d.Folder, Kind: kind,
			Hidden: d.Hidden, ReadOnly: d.ReadOnly, Globs: d.Globs, Limit: p.draftLimit,
		})
	}
	return requests
}

// WithDraftCopies returns the policy for a backend that cannot mount, where each draft is a copy at
// a path of its own. The working directory and PATH move there.
func (p *Policy) WithDraftCopies() *Policy {
	if len(p.Plan.Drafts) == 0 {
		return p
	}
	next := *p
	next.copies = map[string]string{}
	for _, d := range p.Plan.Drafts {
		next.copies[d.Folder] = d.Path + "/" + draft.FilesPath
	}
	next.Files = p.Files.WithCopies(next.copies)
	next.Plan = next.Files.Plan(p.generated...)
	next.Workdir = next.InCopy(p.Workdir)
	folders := strings.Split(p.Path, ":")
	for i, folder := range folders {
		folders[i] = next.InCopy(folder)
	}
	next.Path = strings.Join(folders, ":")
	// The PATH of env.set replaces Path in the command's environment.
	if p.variables.Set["PATH"] != "" {
		next.variables.Set = maps.Clone(p.variables.Set)
		next.variables.Set["PATH"] = next.Path
	}
	return &next
}

// InCopy returns where the command finds one of the host's paths. That differs only in a draft that is a copy.
func (p *Policy) InCopy(path string) string {
	for folder, copied := range p.copies {
		if fsutil.Within(path, folder) {
			return copied + path[len(folder):]
		}
	}
	return path
}

// DraftMode returns the mode of a draft's own file at an absolute path, or ModeIrregular if it has
// no file there. own is false if the host's file counts.
func (p *Policy) DraftMode(path string) (mode fs.FileMode, own bool) {
	for _, d := range p.Plan.Drafts {
		if relative, inside := strings.CutPrefix(filepath.Clean(path), d.Folder+"/"); inside {
			return draft.OwnMode(d, relative)
		}
	}
	return 0, false
}
