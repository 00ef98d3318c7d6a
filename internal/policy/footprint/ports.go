package footprint

import (
	"slices"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Ports is the part of a footprint that is about the network.
type Ports struct {
	// Dials says which ports of the host's loopback the agent may reach: see filter.Rules.HostPorts.
	// Published are those that it serves there.
	Dials     map[uint16]string `json:"dials"`
	Published []Port            `json:"published"`
	// Allow and Deny are the rules that decide which other agents it may reach.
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
		rule := Rule{Text: Cite(port.Source.Text), Shared: port.Source.Shared}
		p.Published = append(p.Published, Port{port.Host, rule})
		if servesOnHost && port.Inside != port.Host {
			p.Published = append(p.Published, Port{port.Inside, rule})
		}
	}
	for _, accepted := range p.Accepted {
		isPublished := slices.ContainsFunc(p.Published, func(port Port) bool { return port.Number == accepted.Port })
		if servesOnHost && !isPublished {
			p.Published = append(p.Published, Port{accepted.Port, Rule{Text: Cite(accepted.Caller)}})
		}
	}
	return p
}

// Cite gives a setting with its origin.
func Cite(setting profiles.Text) string {
	return describe(setting.Origin.String()) + ": " + setting.Value
}
