package sandbox

import (
	"fmt"
	"strings"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/policy/explain"
)

// Explain says whether the profile allows an act, and by which rule. kind is
// "read" or "write" with a path, "connect" with HOST:PORT, "request" with
// "METHOD URL", or "push" with "REPOSITORY BRANCH". Nothing is run or looked up.
func (c *Cmd) Explain(kind, target string) (allowed bool, answer Denial, err error) {
	config := c.config()
	_, p, err := config.resolveOnly()
	if err != nil {
		return false, answer, err
	}
	var d filter.Decision
	switch kind {
	case "read", "write":
		a := explain.Path(p, target, kind == "write")
		if kind == "write" && explain.IsScratch(p, a.Path) {
			const why = "the folder is private, so the host does not get the file"
			return true, Denial{Kind: kind, Target: a.Path, Rule: why}, nil
		}
		return a.Allowed, Denial{Kind: kind, Target: a.Path, Rule: a.Why, Mend: a.Remedy}, nil
	case "connect":
		d, err = p.Hosts.Explain(target)
	case "request":
		method, address, _ := strings.Cut(target, " ")
		d, err = p.Hosts.ExplainRequest(p.Inspection, method, address)
	case "push":
		repository, branch, _ := strings.Cut(target, " ")
		d, err = p.Hosts.ExplainPush(p.Inspection, repository, branch)
	default:
		return false, answer, fmt.Errorf("cannot explain %q; write read, write, connect, request or push", kind)
	}
	return d.Allowed, Denial{Kind: kind, Target: d.Target, Rule: d.Rule, Mend: d.Mend}, err
}
