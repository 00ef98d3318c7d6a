package sandbox

import (
	"fmt"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/policy/explain"
)

// Explain says whether the profile allows an act, and by which rule. kind is
// "read" or "write" with a path, "connect" with HOST:PORT, "request" with
// "METHOD URL", or "push" with "REPOSITORY BRANCH". Nothing is run or looked up.
func (c *Cmd) Explain(kind, target string) (allowed bool, answer Denial, err error) {
	config := c.config()
	_, p, err := config.resolveOnly()
	switch {
	case err != nil:
		return false, answer, err
	case kind == "read" || kind == "write":
		a := explain.Path(p, target, kind == "write")
		if kind == "write" && explain.IsScratch(p, a.Path) {
			a.Allowed, a.Why, a.Remedy = true, "the folder is private, so the host does not get the file", ""
		}
		return a.Allowed, Denial{Kind: kind, Target: a.Path, Rule: a.Why, Mend: a.Remedy}, nil
	case kind == "connect":
		d, err := p.Hosts.Explain(target)
		return d.Allowed, Denial{Kind: kind, Target: d.Target, Rule: d.Rule, Mend: d.Mend}, err
	case kind == "request":
		method, address, _ := strings.Cut(target, " ")
		d, err := p.Hosts.ExplainRequest(p.Inspection, method, address)
		return d.Allowed, Denial{Kind: kind, Target: d.Target, Rule: d.Rule, Mend: d.Mend}, err
	case kind == "push":
		repository, branch, _ := strings.Cut(target, " ")
		d, err := p.Hosts.ExplainPush(p.Inspection, repository, branch)
		return d.Allowed, Denial{Kind: kind, Target: d.Target, Rule: d.Rule, Mend: d.Mend}, err
	}
	return false, answer, fmt.Errorf("cannot explain %q; write read, write, connect, request or push", kind)
}
