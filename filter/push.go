package filter

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/gitpush"
	"github.com/carrel-sandbox/carrel/filter/internal/inspect"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file enforces git.push, which lists for each repository the only branches that may be pushed.

const (
	branchPrefix = "refs/heads/"
	sshPort      = 22
)

// pushRule is one entry of git.push.
type pushRule struct {
	// host has the entry's port, if it gives one.
	host rule
	// repository is a path without its first slash or a final ".git". A * stands for anything within a segment.
	repository string
	// refs are patterns of full refs, with their variables expanded.
	refs []profiles.Text
}

// everyPort is the rule's host on all of its ports. The same repositories are often served on several.
func (p pushRule) everyPort() rule {
	host := p.host
	host.port = 0
	return host
}

func (p pushRule) matches(t endpoint.Target, repository string) bool {
	matched, _ := path.Match(p.repository, repositoryName(repository)) // the pattern has no special character but *
	return matched && p.host.matches(t)
}

// repositoryName drops what servers ignore in a repository's path.
func repositoryName(urlPath string) string {
	return strings.TrimSuffix(strings.Trim(urlPath, "/"), ".git")
}

// matchesRef lets a * stand for any text, slashes included, as in git's refspecs.
func matchesRef(pattern, ref string) bool {
	// path.Match stops at slashes, so they are swapped for a character that no ref has.
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", " "), strings.ReplaceAll(ref, "/", " "))
	return matched
}

// pushRuleFor returns an entry of git.push that names the target's host, on whichever port, or nil.
func (r *Rules) pushRuleFor(t endpoint.Target) *pushRule {
	for i, entry := range r.pushes {
		if host := entry.everyPort(); host.matches(t) {
			return &r.pushes[i]
		}
	}
	return nil
}

// denyUnseenPush refuses a protocol other than HTTP, such as ssh, to a host in git.push.
func (d Decision) denyUnseenPush(entry *pushRule) Decision {
	return d.deny(entry.host.source.Origin.String()+": pushes to this host are checked, which only HTTP allows",
		"use an https:// remote")
}

// decidePush is the decision on moving one ref. With no ref, it is on the repository alone.
func (r *Rules) decidePush(t endpoint.Target, repository string, command gitpush.Command) Decision {
	name := strings.TrimSuffix(t.String(), ":443") + "/" + repositoryName(repository)
	branch := strings.TrimPrefix(command.Ref, branchPrefix)
	d := Decision{Kind: Push, Target: clip(strings.TrimSpace(name + " " + branch))}

	// 1. The repository must be listed. Entries that match it add up.
	entries := slices.DeleteFunc(slices.Clone(r.pushes), func(e pushRule) bool { return !e.matches(t, repository) })
	if len(entries) == 0 {
		return d.deny("the repository is not in git.push", fmt.Sprintf("add %q to git.push", clip(name)))
	}
	origin := entries[0].host.source.Origin.String()
	if command.Ref == "" {
		return d.allow(origin)
	}

	// 2. No ref may be deleted.
	if command.Deletes {
		return d.deny(origin+": no ref may be deleted", "")
	}

	// 3. The ref must be listed.
	var listed []string
	for _, entry := range entries {
		for _, pattern := range entry.refs {
			if matchesRef(fullRef(pattern.Value), command.Ref) {
				return d.allow(cite(pattern))
			}
			listed = append(listed, pattern.Value)
		}
	}
	return d.deny(fmt.Sprintf("%s: only %q may be pushed", origin, listed),
		fmt.Sprintf("add %q for %s under git.push", clip(branch), clip(name)))
}

// fullRef takes a name for a branch's, unless it starts with "refs/".
func fullRef(name string) string {
	if strings.HasPrefix(name, "refs/") {
		return name
	}
	return branchPrefix + name
}

// pushRefusal is a refusal with a report in git's own protocol. git would not show the body of a 403.
type pushRefusal struct {
	refusal
	report []byte
}

// checkPush judges a request to a host in git.push, and records the decisions on it.
func (g *Gateway) checkPush(rules *Rules, t endpoint.Target, request inspect.Request) error {
	unreadable := Decision{Kind: Push, Target: clip(t.String() + request.Path)}
	step, repository := request.PushStep()
	switch step {
	case inspect.NoPush:
		return nil
	case inspect.IrregularPush:
		return g.refuse(unreadable.deny("git.push: it could move a ref, but is not a push as git sends one", ""))
	}
	if d := rules.decidePush(t, repository, gitpush.Command{}); !d.Allowed {
		return g.refuse(d)
	}
	if step == inspect.ListRefs {
		return nil
	}
	push, err := request.ReadPush()
	if err != nil {
		return g.refuse(unreadable.deny("git.push: "+err.Error(), ""))
	}
	merging := push.MergingOption()
	decide := func(command gitpush.Command) Decision {
		d := rules.decidePush(t, repository, command)
		if d.Allowed && merging != "" {
			return d.deny("git.push: the option "+merging+" would have the server move another branch", "")
		}
		return d
	}
	for _, command := range push.Commands {
		if d := decide(command); !d.Allowed {
			g.record(d)
			request.DiscardBody()
			return refusePush(push, d, decide)
		}
	}
	for _, command := range push.Commands {
		g.record(decide(command))
	}
	return nil
}

// refusePush rejects every ref of a push, because of the one that denial is about.
func refusePush(push *gitpush.Push, denial Decision, decide func(gitpush.Command) Decision) error {
	refused := refusal{denial}
	merges := push.MergingOption() != ""
	report := push.Refusal("carrel: blocked push "+textutil.Escape(refused.Error()), func(c gitpush.Command) string {
		switch {
		case merges:
			return "carrel: git.push allows no option that merges"
		case decide(c).Allowed:
			return "carrel: another ref of this push is refused"
		case c.Deletes:
			return "carrel: git.push allows no deletion"
		}
		return "carrel: not in git.push"
	})
	if report == nil {
		return refused
	}
	return pushRefusal{refused, report}
}

func (r *Rules) addPushes(network profiles.Network, getenv func(string) string) error {
	for _, listing := range network.Push {
		entry, err := parseRepository(profiles.Text{Value: listing.Name, Origin: listing.Origin}, getenv)
		if err != nil {
			return err
		}
		entry.refs, err = parseAll(listing.Values, func(source profiles.Text) (profiles.Text, error) {
			return parseBranch(source, getenv)
		})
		if err != nil {
			return err
		}
		r.pushes = append(r.pushes, entry)
	}
	return nil
}

// expandPattern expands variables, whose values may not add a wildcard.
func expandPattern(source profiles.Text, getenv func(string) string) (string, error) {
	text, err := source.Expand(getenv)
	if err == nil && strings.Count(text, "*") != strings.Count(source.Value, "*") {
		return "", source.Origin.Errorf("a variable in %q has a * in its value; write the pattern out", source.Value)
	}
	return text, err
}

// parseRepository reads HOST[:PORT]/PATH.
func parseRepository(source profiles.Text, getenv func(string) string) (pushRule, error) {
	text, err := expandPattern(source, getenv)
	if err != nil {
		return pushRule{}, err
	}
	host, urlPath, _ := strings.Cut(text, "/")
	repository := repositoryName(urlPath)
	_, hostErr := endpoint.ParseTarget(host, 443)
	isClean := repository != "" && path.Clean("/"+repository) == "/"+repository
	if hostErr != nil || !isClean || strings.ContainsAny(repository, `?#[\% `) {
		return pushRule{}, source.Origin.Errorf(
			"this is not a repository; write HOST[:PORT]/PATH, as in github.com/acme/app, without a scheme or a user")
	}
	entry := pushRule{repository: repository}
	entry.host, err = parseAllow(profiles.Text{Value: host, Origin: source.Origin})
	return entry, err
}

func parseBranch(source profiles.Text, getenv func(string) string) (profiles.Text, error) {
	text, err := expandPattern(source, getenv)
	if err != nil {
		return source, err
	}
	if !gitpush.IsRef(strings.ReplaceAll(fullRef(text), "*", "a")) {
		return source, source.Origin.Errorf(`%q is not a branch; write a name, or a pattern such as "agent/*"`, text)
	}
	return profiles.Text{Value: text, Origin: source.Origin}, nil
}

func describePushes(entries []pushRule) (lines []string) {
	for _, entry := range entries {
		var refs []string
		for _, pattern := range entry.refs {
			refs = append(refs, pattern.Value)
		}
		lines = append(lines, fmt.Sprintf("push %s/%s %q", entry.host.source.Value, entry.repository, refs))
	}
	return lines
}

// ExplainPush returns the decision on pushing a branch or a full ref to a repository,
// which is a URL or HOST[:PORT]/PATH. A colon before the branch asks about its deletion.
func (r *Rules) ExplainPush(in *Inspection, repository, branch string) (Decision, error) {
	t, u, err := parseWebAddress(repository)
	branch, deletes := strings.CutPrefix(branch, ":")
	command := gitpush.Command{Ref: fullRef(branch), Deletes: deletes}
	if err != nil || repositoryName(u.Path) == "" || !gitpush.IsRef(command.Ref) {
		return Decision{}, errors.New("write a repository and a branch, as in `push github.com/acme/app main`")
	}
	d := r.decidePush(t, u.Path, command)
	// The request rules apply too. Remotes are written with and without ".git", and either will do.
	base := origin(t, u.Scheme == "https") + "/" + repositoryName(u.Path)
	request, err := r.ExplainRequest(in, "POST", base+".git/git-receive-pack")
	if err == nil && !request.Allowed {
		request, err = r.ExplainRequest(in, "POST", base+"/git-receive-pack")
	}
	switch {
	case err != nil:
		return d, err
	case !request.Allowed:
		return d.deny(request.Rule, request.Mend), nil
	case r.pushRuleFor(t) == nil:
		return d.allow(request.Rule), nil
	}
	return d, nil
}
