// Package footprint lists what one agent can reach and what it has to lose, for `carrel check` to compare.
package footprint

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unique"

	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
)

// Footprint is what one agent can reach, and what it has to lose. It is plain
// data, so that a running sandbox can send its own.
type Footprint struct {
	Agent
	Zones  []Zone  `json:"zones"`
	Stakes []Stake `json:"stakes"`
	Ports
	Warnings []string `json:"warnings"`
}

// Agent says whose a footprint is. Runs that differ only in Run are one agent.
type Agent struct {
	Name string `json:"name"`
	// Profile is the canonical path of the first profile file, if there is one.
	Profile string `json:"profile,omitempty"`
	Workdir string `json:"workdir"`
	Run     string `json:"run,omitempty"`
}

// Zone is a canonical path, and all beneath it down to the agent's next zone.
type Zone struct {
	Path  string `json:"path"`
	Read  Rule   `json:"read,omitzero"`
	Write Rule   `json:"write,omitzero"`
	// What the zone is to its agent, if it can write there.
	What What `json:"what,omitempty"`
}

// Rule is the one that gives some access. The zero value gives none.
type Rule struct {
	Text    string `json:"text"`
	Shared  bool   `json:"shared,omitempty"`
	BuiltIn bool   `json:"built_in,omitempty"`
}

// Given reports whether the rule gives access.
func (r Rule) Given() bool { return r != Rule{} }

// Stake is a canonical path that no other agent may write.
type Stake struct {
	Path string `json:"path"`
	What What   `json:"what"`
	Rule Rule   `json:"rule"`
}

// What is the kind of thing that is reached.
type What string

// The things that an agent has to lose.
const (
	Writable  What = "writable"
	Home      What = "home"
	Private   What = "private"
	Grant     What = "grant"
	Link      What = "link"
	Profile   What = "profile"
	Log       What = "log"
	Secret    What = "secret"
	Trusted   What = "trusted"
	Published What = "published"
	Accepted  What = "accepted"
)

// Site is what a backend without namespaces puts on the host.
type Site struct {
	// Private holds the sandbox's home and /tmp.
	Private private.Folder
	// SharedLoopback means that a port inside is the host's too.
	SharedLoopback bool
}

// Of returns a policy's footprint.
func Of(p *policy.Policy, site Site) Footprint {
	f := Footprint{
		Agent:    Agent{Name: p.Name, Workdir: p.Workdir},
		Ports:    portsOf(p.Hosts, site.SharedLoopback),
		Warnings: warnings(p),
	}
	zones, anchors := p.Files.Zones(), p.Files.Anchors()
	f.Zones = make([]Zone, 0, len(zones)+1)
	f.Stakes = make([]Stake, 0, len(anchors))
	for _, zone := range zones {
		f.addZone(zone, p.Plan.HomeSource)
	}
	for _, anchor := range anchors {
		f.addStake(anchor, p.SecretFiles)
	}
	if site.Private != "" {
		own := Rule{Text: "a backend without namespaces", BuiltIn: true}
		f.Zones = append(f.Zones, Zone{Path: string(site.Private), Read: own, Write: own, What: Private})
	}
	return f
}

func (f *Footprint) addZone(from mount.Zone, home string) {
	zone := Zone{Path: intern(from.Path), Read: ruleOf(from.Read), Write: ruleOf(from.Write)}
	if from.Path == home {
		zone.What = Home
	} else if from.Write.Given {
		zone.What = Writable
	}
	f.Zones = append(f.Zones, zone)
	if from.IsFile && from.Write.Given {
		f.Warnings = append(f.Warnings, zone.Write.Text+": "+from.Path+" is a single file, "+
			"so a program that saves it by rename will fail; grant its folder, or keep it in the agent's `home`")
	}
}

func ruleOf(grant mount.Grant) Rule {
	if !grant.Given {
		return Rule{}
	}
	return Rule{Text: describe(grant.Origin.String()), Shared: grant.Shared, BuiltIn: grant.BuiltIn}
}

// intern keeps one copy of a text. Thousands of agents have the same system paths and presets.
func intern(text string) string { return unique.Make(text).Value() }

// describe supplies a text for the origin that a profile made in Go lacks.
func describe(origin string) string {
	if origin == "" {
		return "its profile"
	}
	return intern(origin)
}

func (f *Footprint) addStake(anchor mount.Anchor, secrets []string) {
	rule := anchor.Rule
	stake := Stake{Path: intern(anchor.Path), What: Grant}
	stake.Rule = Rule{Text: describe(rule.Origin.String()), Shared: rule.Shared, BuiltIn: anchor.BuiltIn}
	switch key := rule.Origin.Key; {
	case strings.HasPrefix(rule.Path, "/dev/fd/"), strings.HasPrefix(rule.Path, "/dev/std"),
		strings.HasPrefix(rule.Path, "/proc/"):
		return // a descriptor, whose number may stand for another file by now
	case anchor.OnTheWay:
		stake.What = Link
	case rule.Effect == mount.DenyRead && slices.Contains(secrets, anchor.Path):
		stake.What = Secret
	case key == policy.OwnProfile:
		stake.What = Profile
		f.Profile = cmp.Or(f.Profile, anchor.Path)
	case key == policy.OwnLog:
		stake.What = Log
	case key == policy.OwnBinary, key == "network.ca":
		stake.What = Trusted
	case rule.Effect == mount.DenyRead, rule.Effect == mount.DenyWrite:
		return
	}
	f.Stakes = append(f.Stakes, stake)
}

func warnings(p *policy.Policy) []string {
	found := slices.Clone(p.Files.Warnings())
	folder := filepath.Dir(string(p.Scratch("")))
	if verdict := p.Files.Read(folder); verdict.Allowed {
		found = append(found, describe(verdict.Rule.String())+": this grants "+folder+", your TMPDIR, "+
			"where each run on the landlock or seatbelt backend keeps its private home and /tmp; "+
			"grant a folder inside it instead")
	}
	return found
}
