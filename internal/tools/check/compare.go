// Package check finds where one agent can reach another.
//
// It compares paths, not inodes: a hard link or a bind mount that the host made
// between two workspaces is not seen. Nor is a service that both agents may call.
package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
)

// comparison is the work of Compare. Agents are known by their index.
type comparison struct {
	Report
	agents []footprint.Footprint
	// identity is equal for the runs of one agent.
	identity []int
	// asked holds the rules for which askForMark has warned.
	asked map[string]bool
}

// Compare finds every way from one agent to another.
//
// A `shared` mark counts only on the rule of the agent that is reached, so that
// no profile can excuse its own reach. The one exception is a writer that
// fills a folder of its own which another reads: see askForMark.
func Compare(agents []footprint.Footprint) Report {
	c := comparison{agents: agents, asked: map[string]bool{}}
	// Empty and not nil, so that the JSON has lists.
	c.Report = Report{Agents: []Entry{}, Faults: []Reach{}, Meant: []Reach{}, Warnings: []string{}}
	c.introduce()
	c.compareFiles()
	for from := range agents {
		c.comparePublished(from)
		c.compareAccepted(from)
	}
	c.Apart = c.FaultCount == 0
	return c.Report
}

func (c *comparison) introduce() {
	namesakes := map[string]int{}
	numbered := map[string]int{}
	first := map[footprint.Agent]int{}
	warned := map[string]bool{}
	for _, f := range c.agents {
		namesakes[f.Name]++
	}
	for i, f := range c.agents {
		entry := Entry{ID: f.Name, Agent: f.Agent}
		numbered[f.Name]++
		if namesakes[f.Name] > 1 {
			entry.ID = fmt.Sprintf("%s#%d", f.Name, numbered[f.Name])
		}
		f.Run = ""
		if _, known := first[f.Agent]; !known {
			first[f.Agent] = i
		}
		c.Agents = append(c.Agents, entry)
		c.identity = append(c.identity, first[f.Agent])
		for _, warning := range f.Warnings {
			if !warned[warning] {
				warned[warning] = true
				c.Warnings = append(c.Warnings, warning)
			}
		}
	}
}

func (c *comparison) add(from, to int, reach Reach, meant bool) {
	if c.identity[from] == c.identity[to] {
		return
	}
	list, count := &c.Meant, &c.MeantCount
	if !meant {
		list, count = &c.Faults, &c.FaultCount
		c.Agents[from].Reaches++
		c.Agents[to].Reached++
	}
	*count++
	if *count <= MaxListed {
		reach.From = c.Agents[from].ID
		reach.To = c.Agents[to].ID
		*list = append(*list, reach)
	}
}

// compareFiles looks only where some agent's zone starts or its stake lies, as
// no one's access changes anywhere else.
func (c *comparison) compareFiles() {
	chart := newChart(c.agents)
	for _, path := range slices.Sorted(maps.Keys(chart.places)) {
		readers, writers := chart.at(path)
		if len(writers) > 0 {
			c.compareZones(path, readers, writers)
		}
		for _, held := range chart.places[path].stakes {
			c.compareStake(held, readers, writers)
		}
	}
}

// compareZones reports who can see what another writes, where that overlap begins.
func (c *comparison) compareZones(path string, readers, writers []*presence) {
	arriving := slices.DeleteFunc(slices.Clone(readers), func(r *presence) bool {
		return r.Path != path || !r.opensRead && !r.opensWrite
	})
	for _, owner := range writers {
		others := arriving
		if owner.Path == path && owner.opensWrite {
			others = readers
		}
		for _, other := range others {
			act, rule := other.strongest()
			// An agent that has the path by a built-in rule never asked for what another writes there.
			meant := owner.Write.Shared && !rule.BuiltIn
			c.add(other.agent, owner.agent, Reach{
				Act: act, What: owner.What, Target: path, FromRule: rule.Text, ToRule: owner.Write.Text,
			}, meant)
			switch {
			case !meant || act == Write || rule.Shared:
			case other.inWorkspace: // its git hooks, say, which it cannot write itself
				c.add(owner.agent, other.agent, Reach{
					Act: Write, What: footprint.Writable, Target: path,
					FromRule: owner.Write.Text, ToRule: rule.Text,
				}, false)
			default:
				c.askForMark(other.agent, owner.agent, rule, path)
			}
		}
	}
}

func (c *comparison) compareStake(held heldStake, readers, writers []*presence) {
	others := writers
	if held.What == footprint.Secret {
		others = readers
	} else if held.What == footprint.Grant && held.ownerWrites {
		return // compareZones has it
	}
	for _, other := range others {
		if held.What == footprint.Link && !other.replaces(held.Path) {
			continue
		}
		meant := held.What == footprint.Grant && (held.Rule.Shared || offered(other, held))
		act, rule := other.strongest()
		c.add(other.agent, held.agent, Reach{
			Act: act, What: held.What, Target: held.Path, FromRule: rule.Text, ToRule: held.Rule.Text,
		}, meant)
	}
}

// offered is true of an outbox: a folder that its writer shares, and that the
// reader names itself. The writer fills it, but cannot swap it for a link.
func offered(writer *presence, held heldStake) bool {
	return writer.Write.Shared && !writer.replaces(held.Path) && !held.Rule.BuiltIn
}

// askForMark keeps a writer's mark from passing in silence where the reader has none.
func (c *comparison) askForMark(reader, writer int, rule footprint.Rule, path string) {
	if !c.asked[rule.Text] && c.identity[reader] != c.identity[writer] {
		c.asked[rule.Text] = true
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s: %s reads what %s writes in %s, "+
			"and only the writer marks that as shared; if it is meant, mark this entry too",
			rule.Text, c.Agents[reader].ID, c.Agents[writer].ID, path))
	}
}
