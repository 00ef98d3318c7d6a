package check

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
	"github.com/carrel-sandbox/carrel/profiles"
)

func (c *comparison) comparePublished(from int) {
	dials := c.agents[from].Dials
	if !slices.ContainsFunc(slices.Collect(maps.Values(dials)), func(rule string) bool { return rule != "" }) {
		return
	}
	for to := range c.agents {
		for _, port := range c.agents[to].Published {
			rule, named := dials[port.Number]
			if !named {
				rule = dials[0]
			}
			if rule != "" {
				target := "localhost:" + strconv.Itoa(int(port.Number))
				c.add(from, to, Reach{
					Act: Connect, What: footprint.Published, Target: target, FromRule: rule, ToRule: port.Rule.Text,
				}, port.Rule.Shared)
			}
		}
	}
}

// compareAccepted finds only what is meant, since both agents have agreed to it.
func (c *comparison) compareAccepted(from int) {
	caller := &c.agents[from]
	if len(caller.Allow) == 0 {
		return
	}
	noVariables := func(string) string { return "" }
	rules, err := filter.Compile(profiles.Network{Allow: caller.Allow, Deny: caller.Deny}, noVariables)
	if err != nil {
		c.Warnings = append(c.Warnings, fmt.Sprintf("the agents that %s may call are not shown: %v", caller.Name, err))
		return
	}
	for to := range c.agents {
		for _, accepted := range c.agents[to].Accepted {
			if name := accepted.Caller.Value; name != "*" && !strings.EqualFold(name, caller.Name) {
				continue
			}
			decision, _ := rules.Explain(fmt.Sprintf("%s.carrel:%d", c.agents[to].Name, accepted.Port))
			if decision.Allowed {
				c.add(from, to, Reach{
					Act: Connect, What: footprint.Accepted, Target: decision.Target,
					FromRule: decision.Rule, ToRule: footprint.Cite(accepted.Caller),
				}, true)
			}
		}
	}
}
