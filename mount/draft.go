package mount

import (
	"maps"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

// A draft is an overlay whose upper layer is kept on the disk. Its rule has the effect Overlay, and Draft set.

// DraftRequest says where drafts are kept.
type DraftRequest struct {
	// Stores are absolute, and hidden from the command whether or not it has a draft. Its own are in the first.
	Stores []string
	// Warnings are the folders beside the stores that keep the warnings of started sandboxes. They are hidden too,
	// unless a grant names one.
	Warnings []string
	// Path returns where the draft of a canonical folder is kept, in a canonical store.
	Path func(store, folder string) string
	// Workdir, if on, turns the write grant that holds the working directory into a draft.
	Workdir profiles.Switch
}

// StoreKey is the key in the origin of the rules that hide the stores.
const StoreKey = "carrel's drafts"

// WarningsKey is the key in the origin of the rules that hide DraftRequest.Warnings.
const WarningsKey = "carrel's warnings"

// Draft is what a plan needs of one draft.
type Draft struct {
	// Folder is the host's, and Store and Path are where the draft is kept. All are canonical.
	Folder, Store, Path string
	// Hidden and ReadOnly are the denied paths, relative to Folder. The plan has no step for a hidden
	// one: the draft's own layers must make it absent.
	Hidden, ReadOnly []string
	// Globs are the absolute patterns of the denials.
	Globs  []string
	Origin profiles.Origin
}

func (d DraftRequest) storeRules() []Rule {
	var rules []Rule
	for _, folder := range d.Warnings {
		origin := profiles.Origin{Key: WarningsKey}
		rules = append(rules, Rule{Effect: DenyRead, Path: folder, Presence: Optional, Yields: true, Origin: origin})
	}
	for _, store := range d.Stores {
		origin := profiles.Origin{Key: StoreKey}
		rules = append(rules, Rule{Effect: DenyRead, Path: store, Presence: Optional, Final: true, Origin: origin})
	}
	return rules
}

// markDrafts makes each write grant in a draft a part of it, so that nothing in the folder reaches the host.
func (r *resolver) markDrafts(matches []match) error {
	var drafts []match
	workdirGrant := -1
	var workdir string
	if r.request.Drafts.Workdir.On {
		workdir = r.host.resolve(r.request.Workdir).path
	}
	for i, m := range matches {
		if m.err != nil || m.globbedLink {
			continue
		}
		if m.rule.Draft {
			drafts = append(drafts, m)
		}
		holdsWorkdir := workdir != "" && (m.rule.Effect == Write || m.rule.Draft) && fsutil.Within(workdir, m.path)
		if holdsWorkdir && (workdirGrant < 0 || len(m.path) > len(matches[workdirGrant].path)) {
			workdirGrant = i
		}
	}
	if workdirGrant >= 0 {
		drafts = append(drafts, matches[workdirGrant])
	} else if workdir != "" {
		return r.request.Drafts.Workdir.Origin.Errorf("no write grant holds the working directory %s; "+
			"add it to filesystem.write, or to filesystem.draft", workdir)
	}
	for _, draft := range drafts {
		if err := r.checkDraft(draft); err != nil {
			return err
		}
		// What the agent plants in a draft may be applied before the next run.
		r.writable[draft.path] = true
		for i, m := range matches {
			if m.rule.Effect == Write && m.err == nil && fsutil.Within(m.path, draft.path) {
				rule := *m.rule
				rule.Effect = Overlay
				rule.Draft = true
				matches[i].rule = &rule
			}
		}
	}
	return nil
}

func (r *resolver) checkDraft(m match) error {
	if len(r.request.Drafts.Stores) == 0 {
		return m.rule.Origin.Errorf("there is no place for drafts; set HOME or XDG_STATE_HOME")
	}
	store := r.host.resolve(r.request.Drafts.Stores[0])
	r.draftStore = store.path
	switch {
	case m.kind != folder:
		return m.rule.Origin.Errorf("%s cannot be a draft; name a folder", m.path)
	case overlap(store.path, m.path):
		return m.rule.Origin.Errorf("%s cannot be a draft, because drafts are kept in %s; "+
			"name a folder beside that, or point XDG_STATE_HOME elsewhere", m.path, store.path)
	case r.plantable(store.links) != nil:
		return m.rule.Origin.Errorf("the agent could have planted the symlink %s, on the way to the drafts; "+
			"point XDG_STATE_HOME to the folder that it leads to", r.plantable(store.links).path)
	}
	// The store is made before the sandbox, so it must be hidden even if it is not there yet.
	for path := range descent(store.path) {
		if r.host.lstat(path).kind == absent {
			r.node(path, facts{kind: folder})
		}
	}
	return nil
}

// checkNestedDrafts refuses a draft, or a write grant, that a denial or an overlay parts from the draft around it.
func (r *resolver) checkNestedDrafts(matches []match) error {
	for _, m := range matches {
		if !m.rule.Draft || m.err != nil || r.accessAt(parent(m.path)).drafted() {
			continue
		}
		if r.inDraft(parent(m.path)) {
			return m.rule.Origin.Errorf("%s lies beneath a denial or an overlay in a draft, "+
				"so it cannot be written; remove one of the rules", m.path)
		}
	}
	return nil
}

func (n *node) isDraft() bool { return n != nil && n.overlay != nil && n.overlay.Draft }

func (p *Policy) inDraft(canonical string) bool {
	for path := range descent(canonical) {
		if p.nodes[path].isDraft() {
			return true
		}
	}
	return false
}

func (a access) drafted() bool { return a.overlaid && a.writeBy.Draft }

// draftAt describes the draft of a folder, still without its denied paths.
func (p *Policy) draftAt(folder string, origin profiles.Origin) Draft {
	draft := Draft{Folder: folder, Store: p.draftStore, Origin: origin}
	draft.Path = p.request.Drafts.Path(p.draftStore, folder)
	for i, rule := range p.rules {
		if !rule.isDenialGlob() {
			continue
		}
		if pattern, err := parsePattern(&p.rules[i]); err == nil && len(pattern.segments) > 0 {
			glob := strings.TrimSuffix(fsutil.EscapeGlob(host{}.resolve(pattern.spelled).path), "/")
			for _, segment := range pattern.segments {
				if segment.literal {
					segment.text = fsutil.EscapeGlob(segment.text)
				}
				glob += "/" + segment.text
			}
			draft.Globs = append(draft.Globs, glob)
		}
	}
	return draft
}

// noteInDraft records a step in the draft that it lies in, if any, since apply must not write where the
// plan has a mount. It reports whether the draft hides the path itself, so that the step is not needed.
func (b *planner) noteInDraft(step Step, in *layer) (hidden bool) {
	for in.step >= 0 && b.plan.Steps[in.step].Op == ReadOnly {
		in = in.under
	}
	if step.Op == 0 || in.step < 0 || b.plan.Steps[in.step].Draft == "" {
		return false
	}
	draft := &b.plan.Drafts[slices.IndexFunc(b.plan.Drafts, func(d Draft) bool { return d.Folder == in.path })]
	relative := step.Path[len(draft.Folder)+1:]
	if step.Op == Hide && step.Text == "" && !b.showsBeneath(step.Path) {
		draft.Hidden = append(draft.Hidden, relative)
		return true
	}
	draft.ReadOnly = append(draft.ReadOnly, relative)
	return false
}

// showsBeneath reports whether some rule may bring a path back beneath a hidden folder.
func (b *planner) showsBeneath(folder string) bool {
	if b.nodes[folder].kind == regular {
		return false
	}
	for path, n := range b.nodes {
		if fsutil.Beneath(path, folder) && (n.read != nil || n.private != 0 || n.generated != nil || n.spelling) {
			return true
		}
	}
	return false
}

// WithCopies returns the policy for a backend that cannot mount. There a draft is a copy: copies maps
// each draft's folder to the path of its copy, which is writable in the folder's place.
func (p *Policy) WithCopies(copies map[string]string) *Policy {
	r := p.workingCopy()
	r.protected = p.protected
	r.warnings = p.warnings
	for _, path := range slices.Sorted(maps.Keys(r.nodes)) {
		n := r.nodes[path]
		if !n.isDraft() {
			continue
		}
		origin := n.overlay.Origin
		n.overlay = nil
		if n.read.Draft {
			n.read = nil
		}
		if copied := copies[path]; copied != "" {
			n.denyWrite = firmer(n.denyWrite, &Rule{Effect: DenyWrite, Path: path, Origin: origin})
			grant := &Rule{Effect: Write, Path: copied, Origin: origin, ownCopy: true}
			r.nodes[copied] = &node{facts: facts{kind: folder}, read: grant, write: grant}
			r.writable[copied] = true
		}
	}
	return r.Policy
}
