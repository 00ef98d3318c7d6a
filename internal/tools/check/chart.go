package check

import (
	"iter"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
)

// chart holds every agent's zones and stakes by path. Asking it about a path
// costs as much as there are agents near that path, and not as there are agents.
type chart struct {
	places map[string]*place
	// decided holds, for each agent, the last path for which its zone was found.
	decided []string
}

type place struct {
	zones  []*presence
	stakes []heldStake
}

// presence is one agent's zone.
type presence struct {
	*footprint.Zone
	agent int
	// These compare it with the agent's zone that it lies in.
	opensRead, opensWrite, writesAbove bool
	// inWorkspace means that the agent reads here by a write grant further up.
	inWorkspace bool
}

func (p *presence) strongest() (Act, footprint.Rule) {
	if p.Write.Given() {
		return Write, p.Write
	}
	return Read, p.Read
}

// replaces is false for the top of what a writer writes, which is a mount point.
func (p *presence) replaces(path string) bool { return p.Path != path || p.writesAbove }

type heldStake struct {
	*footprint.Stake
	agent       int
	ownerWrites bool
}

func newChart(agents []footprint.Footprint) *chart {
	c := &chart{places: map[string]*place{}, decided: make([]string, len(agents))}
	own := map[string]*footprint.Zone{}
	deepest := func(path string) *footprint.Zone {
		for folder := range ascent(path) {
			if zone := own[folder]; zone != nil {
				return zone
			}
		}
		return &footprint.Zone{}
	}
	for agent, f := range agents {
		clear(own)
		for i := range f.Zones {
			own[f.Zones[i].Path] = &f.Zones[i]
		}
		for path, zone := range own {
			outer := deepest(parent(path))
			here := c.place(path)
			inWorkspace := false
			for folder := range ascent(parent(path)) {
				if above := own[folder]; above != nil && above.Write.Given() && above.Read == zone.Read {
					inWorkspace = true
				}
			}
			here.zones = append(here.zones, &presence{
				Zone: zone, agent: agent, writesAbove: outer.Write.Given(), inWorkspace: inWorkspace,
				opensRead: zone.Read != outer.Read, opensWrite: zone.Write != outer.Write && zone.Write.Given(),
			})
		}
		for i, stake := range f.Stakes {
			if here := c.place(stake.Path); !here.repeats(agent, stake) {
				here.stakes = append(here.stakes, heldStake{&f.Stakes[i], agent, deepest(stake.Path).Write.Given()})
			}
		}
	}
	return c
}

func (c *chart) place(path string) *place {
	if c.places[path] == nil {
		c.places[path] = &place{}
	}
	return c.places[path]
}

// repeats is true where several of an agent's rules lead through one link, say.
func (p *place) repeats(agent int, stake footprint.Stake) bool {
	if len(p.stakes) == 0 {
		return false
	}
	last := p.stakes[len(p.stakes)-1]
	return last.agent == agent && last.What == stake.What && last.Rule.Shared == stake.Rule.Shared
}

// at returns the zones by which agents read and write a path. Call it once for each path.
func (c *chart) at(path string) (readers, writers []*presence) {
	for folder := range ascent(path) {
		if c.places[folder] == nil {
			continue
		}
		for _, zone := range c.places[folder].zones {
			if c.decided[zone.agent] == path {
				continue
			}
			c.decided[zone.agent] = path
			if zone.Read.Given() {
				readers = append(readers, zone)
			}
			if zone.Write.Given() {
				writers = append(writers, zone)
			}
		}
	}
	return readers, writers
}

// ascent yields a path and each folder above it.
func ascent(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for path != "" && yield(path) {
			path = parent(path)
		}
	}
}

// parent returns "" for the root.
func parent(path string) string {
	slash := strings.LastIndexByte(path, '/')
	if slash < 0 || path == "/" {
		return ""
	}
	return path[:max(1, slash)]
}
