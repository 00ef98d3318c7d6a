package mount

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Policy answers whether a path may be read or written. It never changes, and
// is safe for use by many goroutines.
type Policy struct {
	// nodes holds, by canonical path, everything that the rules say.
	nodes      map[string]*node
	home       string
	homeSource string
	draftStore string
	protected  []Protected
	gitFolders []GitFolder
	// generatedHooks are the hook folders that a hooks manager generates.
	generatedHooks []string
	warnings       []string
	// writable is true of every path that a write grant leads to. Denials are left out on purpose: a planted
	// symlink could redirect a denial as well.
	writable map[string]bool
	// throughLinks are the user's grants, and the home, that are spelled through a symlink.
	throughLinks []match
	// request and rules are as they were asked for. A live grant adds to rules.
	request Request
	rules   []Rule
	survey  *Survey
}

// node is what the rules say about exactly one path.
type node struct {
	facts
	read, write, overlay, connect, device, denyRead, denyWrite *Rule
	// private is the mount that replaces the host's folder here, if any.
	private Op
	// spelling marks a link that some granted path is spelled through.
	spelling bool
	// waypoint is a denial that is spelled through this link or folder. If the
	// command could replace it, the denial would lead elsewhere in the next run.
	waypoint *Rule
	// generated replaces the host's file.
	generated *File
}

// access is what holds at one path once every rule above it is applied.
type access struct {
	read, write bool
	// overlaid means that a write succeeds, and the host does not get it.
	overlaid bool
	// private means that the path is not the host's.
	private bool
	// readBy and writeBy are the rules that decided, for or against. They are nil if none did.
	readBy, writeBy *Rule
	precedence
}

// changes reports whether a write succeeds, on the host's file or on a copy.
func (a access) changes() bool { return a.write || a.overlaid }

// allows reports whether a gives what a grant with that effect would, and which rule decided.
func (a access) allows(effect Effect) (bool, *Rule) {
	if effect == Write {
		return a.write, a.writeBy
	}
	return a.read, a.readBy
}

// step applies n to the access of the folder above. The deepest rule decides,
// and on a tie the denial, which is applied last.
func (a access) step(n *node) access {
	if n == nil {
		return a
	}
	var granted bool
	a.precedence, granted = a.precedence.step(n)
	if n.private != 0 {
		a = access{private: true, precedence: a.precedence}
	}
	if n.lifted() && n.kind == folder {
		// Only what is granted here comes back, and not a write grant from above.
		a.denyWrite(n.denyRead)
	}
	if granted {
		// A built-in grant does not replace the rule above it in readBy, since built-in denials yield to the user's.
		if !a.read || !n.read.builtIn {
			a.private = false
			a.read = true
			a.readBy = n.read
		}
		if grant := cmp.Or(n.overlay, n.write); grant != nil {
			a.grantWrite(grant)
		}
	}
	if a.private {
		return a
	}
	if n.denyWrite != nil {
		a.denyWrite(n.denyWrite)
	}
	if n.denyRead != nil && !granted && (!n.denyRead.builtIn || a.read && a.readBy.builtIn) {
		a = access{readBy: n.denyRead, writeBy: n.denyRead, precedence: a.precedence}
	}
	return a
}

func (a *access) denyWrite(rule *Rule) {
	a.write = false
	a.overlaid = false
	a.writeBy = rule
}

// grantWrite applies a Write or an Overlay rule, unless a final denial above forbids that.
func (a *access) grantWrite(rule *Rule) {
	if a.sealedBy != nil {
		a.denyWrite(a.sealedBy)
		return
	}
	a.overlaid = rule.Effect == Overlay
	a.write = !a.overlaid
	a.writeBy = rule
}

func (p *Policy) accessAt(canonical string) access {
	a := access{}.step(p.nodes["/"])
	for path := range descent(canonical) {
		a = a.step(p.nodes[path])
	}
	return a
}

// Verdict is the answer about one of the host's paths.
type Verdict struct {
	Allowed bool
	// Path is the canonical path that was judged.
	Path string
	// Private means that the path lies in a private folder: the command may use
	// the name, but the host's file is not there.
	Private bool
	// Overlaid means that a write is not allowed on the host's file, but succeeds on a private copy.
	Overlaid bool
	// Drafted means that the private copy is kept, in a draft.
	Drafted bool
	// Rule is the one that decided, or the zero value if none matched.
	Rule profiles.Origin
	// Protected is the protected name that decided, if one did.
	Protected string
}

// Read says whether the command may read the host's file at an absolute path.
func (p *Policy) Read(path string) Verdict {
	canonical, a := p.follow(path)
	return verdict(canonical, a.read, a.private, a.readBy)
}

// Write says whether the command may write the host's file at an absolute path.
func (p *Policy) Write(path string) Verdict {
	canonical, a := p.follow(path)
	v := verdict(canonical, a.write, a.private, a.writeBy)
	v.Overlaid = a.overlaid
	v.Drafted = a.drafted()
	return v
}

// At returns the answers for reading and writing a canonical path, without looking at the host.
func (p *Policy) At(canonical string) (read, write Verdict) {
	a := p.accessAt(canonical)
	return verdict(canonical, a.read, a.private, a.readBy), verdict(canonical, a.write, a.private, a.writeBy)
}

func verdict(path string, allowed, private bool, rule *Rule) Verdict {
	v := Verdict{Allowed: allowed, Path: path, Private: private}
	if rule != nil {
		v.Rule = rule.Origin
		v.Protected = rule.protects
	}
	return v
}

// follow resolves a path as the command would: it stops at a link that does not
// exist inside.
func (p *Policy) follow(path string) (string, access) {
	r := p.survey.host().resolve(path)
	for _, l := range r.links {
		if n := p.nodes[l.path]; n == nil || !n.spelling {
			if a := p.accessAt(l.path); !a.read {
				return l.path, a
			}
		}
	}
	return r.path, p.accessAt(r.path)
}

// BeneathWriteGrant reports whether any write grant covers a canonical path,
// whatever is denied between the two.
func (p *Policy) BeneathWriteGrant(canonical string) bool {
	for path := range descent(canonical) {
		if n := p.nodes[path]; n != nil && n.write != nil || n.isDraft() {
			return true
		}
	}
	return p.accessAt("/").write || p.homeSource != "" && fsutil.Within(canonical, p.homeSource)
}

// WriteGrantOf returns the innermost write grant that holds a canonical path, or else the path itself.
func (p *Policy) WriteGrantOf(canonical string) string {
	if grant := p.grantAbove(canonical); grant != "/" {
		return grant
	}
	return canonical
}

// grantAbove returns the innermost write grant that holds a canonical path, or else "/".
func (p *Policy) grantAbove(canonical string) string {
	for canonical != "/" && !p.writable[canonical] {
		canonical = parent(canonical)
	}
	return canonical
}

// Outside returns the canonical form of a path that the supervisor is to open
// with the caller's rights, unless the agent could have planted a link in it.
func (p *Policy) Outside(path string) (string, error) {
	r := p.survey.host().resolve(path)
	for _, l := range r.links {
		if p.BeneathWriteGrant(parent(l.path)) {
			return "", fmt.Errorf("the agent could have planted the symlink %s; remove it, "+
				"or name the path that it leads to", l.path)
		}
	}
	return r.path, nil
}

// Warnings returns what the user should know about rules that hold only in part.
func (p *Policy) Warnings() []string { return p.warnings }

// TrustedProgram finds a program in some folders, for carrel itself to run. It
// passes over any that the agent could have put there, and returns "" if none is left.
func (p *Policy) TrustedProgram(name string, folders []string) string {
	for _, folder := range folders {
		if !strings.HasPrefix(folder, "/") || !(host{}).resolve(child(folder, name)).executable {
			continue
		}
		if canonical, err := p.Outside(child(folder, name)); err == nil && !p.BeneathWriteGrant(canonical) {
			return child(folder, name)
		}
	}
	return ""
}
