package mount

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// match is a rule applied to one path.
type match struct {
	rule    *Rule
	spelled string
	resolution
	// globbedLink means that a glob led to a link, which anyone who writes there could have made.
	globbedLink bool
}

// resolver builds a Policy.
type resolver struct {
	*Policy
	host host
}

// Resolve looks every rule up on the host, once.
func Resolve(request Request) (*Policy, error) {
	r := resolver{
		Policy: &Policy{
			nodes: map[string]*node{}, writable: map[string]bool{}, request: request, survey: request.Survey,
		},
		host: request.Survey.host(),
	}
	forget := r.host.foresee(request.Foreseen)
	defer forget()
	if request.System == MacOS && runtime.GOOS != "darwin" {
		r.host.imagineMacOS()
	}
	r.rules = slices.Concat(request.Rules, request.Drafts.storeRules())
	matches, err := r.match(r.rules, "/")
	if err != nil {
		return nil, err
	}
	system, err := r.matchSystem(request.System)
	if err != nil {
		return nil, err
	}
	matches = append(matches, system...)
	for _, m := range matches {
		if m.rule.Effect == Write && m.err == nil && !m.globbedLink {
			r.writable[m.path] = true
		}
	}
	if err := r.markDrafts(matches); err != nil {
		return nil, err
	}
	r.addUsualPrivate()
	r.addVarTmp(matches)
	if err := r.addHomeSource(); err != nil {
		return nil, err
	}
	planted, err := r.addMatches(matches)
	if err != nil {
		return nil, err
	}
	r.addToolchains()
	if err := r.checkTogether(matches, planted); err != nil {
		return nil, err
	}
	if err := r.addPrivateFolders(); err != nil {
		return nil, err
	}
	if err := r.addProtected(request.ProtectDepth); err != nil {
		return nil, err
	}
	return r.Policy, nil
}

// addMatches adds the grants and the denials. It returns instead each grant that leads through a link which the
// agent could have planted.
func (r *resolver) addMatches(matches []match) (planted []match, err error) {
	for _, m := range matches {
		switch {
		case m.rule.Effect.denies():
			err = r.addDenial(m)
		case m.err != nil:
			err = missingGrant(m)
		case m.globbedLink || r.plantable(m.links) != nil:
			planted = append(planted, m)
		default:
			err = r.addGrant(m)
		}
		if err != nil {
			return nil, err
		}
	}
	return planted, nil
}

// checkTogether makes the checks that need all grants and denials to be in place.
func (r *resolver) checkTogether(matches, planted []match) error {
	if err := r.checkPlanted(planted); err != nil {
		return err
	}
	if err := r.checkDenials(matches); err != nil {
		return err
	}
	if err := r.checkHomeSource(matches); err != nil {
		return err
	}
	return r.checkNestedDrafts(matches)
}

// match expands the globs and looks up every path. A glob searches only above and beneath scope.
func (r *resolver) match(rules []Rule, scope string) ([]match, error) {
	matches := make([]match, 0, len(rules))
	var patterns, searches []*pattern
	for i := range rules {
		rule := &rules[i]
		asWritten := match{rule: rule, spelled: rule.Path, resolution: r.host.resolve(rule.Path)}
		if rule.Glob == "" || asWritten.err == nil {
			matches = append(matches, asWritten)
		}
		if rule.Glob == "" {
			continue
		}
		p, err := parsePattern(rule)
		if err != nil && asWritten.err == nil {
			rule.Glob = "" // not a glob after all, but a file with an odd name
			continue
		} else if err != nil {
			return nil, err
		}
		start := r.host.resolve(p.spelled)
		p.start = start.path
		if start.kind == folder && len(p.segments) > 0 {
			searches = append(searches, p)
		} else if len(p.segments) == 0 || start.barrier != "" {
			p.matches = []string{""}
		}
		if asWritten.err == nil {
			rule.Presence = Optional
		}
		patterns = append(patterns, p)
	}
	for _, p := range searches {
		p.covered = r.isCovered(p, matches)
	}
	if err := matchAll(searches, scope); err != nil {
		return nil, err
	}
	for _, p := range patterns {
		if p.dropped {
			r.warnOfDropped(p, rules)
			continue
		}
		if len(p.matches) == 0 && !p.rule.Effect.denies() && p.rule.Presence == Required {
			return nil, p.rule.Origin.Errorf("the glob %s matches nothing; correct it, or write {path: ..., "+
				"optional: true}", p.rule.Path)
		}
		// A match may vanish before it is looked up, and that is no one's mistake.
		p.rule.Presence = Optional
		linksAsWritten := len(r.host.resolve(p.spelled).links)
		for _, found := range p.matches {
			m := match{rule: p.rule, spelled: p.spelled + "/" + found}
			m.resolution = r.host.resolve(m.spelled)
			m.globbedLink = len(m.links) > linksAsWritten && !p.rule.builtIn
			matches = append(matches, m)
		}
	}
	return matches, nil
}

// isCovered reports whether a glob lies wholly beneath a plain grant that gives at least as much.
func (r *resolver) isCovered(p *pattern, plain []match) bool {
	if p.rule.builtIn || p.rule.Effect != Read && p.rule.Effect != Write {
		return false
	}
	return slices.ContainsFunc(plain, func(m match) bool {
		return (m.rule.Effect == p.rule.Effect || m.rule.Effect == Write) && m.err == nil &&
			fsutil.Within(p.start, m.path)
	})
}

// warnOfDropped warns only if the glob might have lifted one of the profile's denials.
func (r *resolver) warnOfDropped(p *pattern, rules []Rule) {
	mightLift := func(rule Rule) bool {
		return rule.Effect.denies() && !rule.Final && rule.Origin.File != "" &&
			overlap(r.host.resolve(rule.Path).path, p.start)
	}
	if slices.ContainsFunc(rules, mightLift) {
		r.warnings = append(r.warnings, fmt.Sprintf("%s: %s has too many matches, so it lifts no denial; "+
			"a wider grant has the rest", p.rule.Origin, p.rule.Path))
	}
}

// node returns the node of a canonical path, and makes it if there is none.
func (r *resolver) node(path string, found facts) *node {
	n := r.nodes[path]
	if n == nil {
		n = &node{facts: found}
		r.nodes[path] = n
	}
	return n
}

// addSpelling makes links exist inside, so that a path works there as it was written.
func (r *resolver) addSpelling(links []link) {
	for _, l := range links {
		r.node(l.path, facts{kind: symlink, linkText: l.text}).spelling = true
	}
}

// plantable returns the first link that the agent could have made.
func (r *resolver) plantable(links []link) *link {
	for i, l := range links {
		if r.agentWrites(parent(l.path)) {
			return &links[i]
		}
	}
	return nil
}

// agentWrites reports whether a canonical path lies in a write grant, a draft or the persistent home.
func (r *resolver) agentWrites(canonical string) bool {
	for path := range descent(canonical) {
		if r.writable[path] {
			return true
		}
	}
	return r.writable["/"] && canonical != "/"
}
