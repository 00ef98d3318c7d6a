package check

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Ports is the part of a footprint that is about the network.
type Ports struct {
	// Dials is filter.Rules.HostPorts, and Published are the ports that it can lead to.
	Dials     map[uint16]string `json:"dials"`
	Published []Port            `json:"published"`
	// Allow and Deny are filter.Rules.AgentRules.
	Allow    []profiles.Text   `json:"allow"`
	Deny     []profiles.Text   `json:"deny"`
	Accepted []filter.Accepted `json:"accepted"`
}

// Port is one of the host's loopback.
type Port struct {
	Number uint16 `json:"number"`
	Rule   Rule   `json:"rule"`
}

func portsOf(rules *filter.Rules, servesOnHost bool) Ports {
	p := Ports{Dials: rules.HostPorts(), Accepted: rules.Accepted()}
	p.Allow, p.Deny = rules.AgentRules()
	for _, port := range rules.Published() {
		rule := Rule{Text: cite(port.Source.Text), Shared: port.Source.Shared}
		if p.Published = append(p.Published, Port{port.Host, rule}); servesOnHost && port.Inside != port.Host {
			p.Published = append(p.Published, Port{port.Inside, rule})
		}
	}
	for _, accepted := range p.Accepted {
		if servesOnHost && !slices.ContainsFunc(p.Published, func(port Port) bool { return port.Number == accepted.Port }) {
			p.Published = append(p.Published, Port{accepted.Port, Rule{Text: cite(accepted.Caller)}})
		}
	}
	return p
}

func cite(setting profiles.Text) string {
	return describe(setting.Origin.String()) + ": " + setting.Value
}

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
				c.add(from, to, Reach{Act: Connect, What: Published, Target: target, FromRule: rule, ToRule: port.Rule.Text}, port.Rule.Shared)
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
	rules, err := filter.Compile(profiles.Network{Allow: caller.Allow, Deny: caller.Deny}, func(string) string { return "" })
	if err != nil {
		c.Warnings = append(c.Warnings, fmt.Sprintf("the agents that %s may call are not shown: %v", caller.Name, err))
		return
	}
	for to := range c.agents {
		for _, accepted := range c.agents[to].Accepted {
			if name := accepted.Caller.Value; name != "*" && !strings.EqualFold(name, caller.Name) {
				continue
			}
			if decision, _ := rules.Explain(fmt.Sprintf("%s.carrel:%d", c.agents[to].Name, accepted.Port)); decision.Allowed {
				c.add(from, to, Reach{Act: Connect, What: Accepted, Target: decision.Target, FromRule: decision.Rule, ToRule: cite(accepted.Caller)}, true)
			}
		}
	}
}
