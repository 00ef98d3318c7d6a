package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

type checkedReach struct {
	From, To, Act, What, Target string
	FromRule                    string `json:"from_rule"`
	ToRule                      string `json:"to_rule"`
}

type checkReport struct {
	Apart         bool
	Agents        []struct{ ID, Name, Run string }
	Faults, Meant []checkedReach
	Warnings      []string
	Invalid       []struct{ Profile, Name, Error string }
}

func (w *world) checkCommand(args ...string) result {
	w.Helper()
	return w.carrel(append([]string{"check"}, args...)...)
}

// checked runs `carrel check --json`, whose status must go with its report.
func (w *world) checked(args ...string) (report checkReport) {
	w.Helper()
	r, status := w.checkCommand(append(args, "--json")...), 0
	if err := json.Unmarshal([]byte(r.stdout), &report); err != nil {
		w.Fatalf("%v; %v; stderr: %s", err, r.state, r.stderr)
	}
	if len(report.Invalid) > 0 {
		status = 125
	} else if len(report.Faults) > 0 {
		status = 1
	}
	if r.state.ExitCode() != status || report.Apart != (status == 0) {
		w.Errorf("%v, for %+v", r.state, report)
	}
	return report
}

// wantReaches compares lines of the form "FROM ACT TARGET TO WHAT". Paths start at the world's root.
func (w *world) wantReaches(reaches []checkedReach, want ...string) {
	w.Helper()
	var got []string
	for _, r := range reaches {
		got = append(got, strings.Join([]string{r.From, r.Act, strings.TrimPrefix(r.Target, w.root+"/"), r.To, r.What},
			" "))
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.Errorf("got %q, want %q", got, want)
	}
}

// agent writes ../fleet/NAME.yaml, in which @ is the world's root. Its workspace is @/agents/NAME.
func (w *world) agent(name, text string) string {
	w.Helper()
	w.folder("../agents/" + name)
	own := w.file("../team/own.yaml", "workdir: ../agents/${name}\nfilesystem: {write: [.]}\n")
	return w.file("../fleet/"+name+".yaml", "extends: ["+own+"]\n"+strings.ReplaceAll(text, "@", w.root)+"\n")
}

func TestCheckFindsEachWayToAnotherAgent(t *testing.T) {
	const publishes, sharesPort = "network: {publish: ['8080:3000']}",
		"network: {publish: [{port: '8080:3000', shared: true}]}"
	const outbox = "filesystem: {write: [{path: '@/box', shared: true}]}"
	const accepts = "network: {accept: {3000: [Alice], 4000: [carol]}}"
	const secret = "secrets: {TOKEN: {from_file: '@/keys/token', hosts: [a.test]}}\nnetwork: {allow: [a.test]}"
	port := []string{"alice connect localhost:8080 bob published"}
	for name, c := range map[string]struct {
		alice, bob    string
		faults, meant []string
	}{
		"apart": {
			alice: "filesystem: {read: ['@/box']}\nlog: '@/logs/all'",
			bob:   "filesystem: {read: ['@/box']}\nlog: '@/logs/all'",
		},
		"a folder above": {
			alice: "filesystem: {read: ['@/agents']}", faults: []string{"alice read agents/bob bob writable"},
		},
		"and a denial":    {alice: "filesystem: {read: ['@/agents'], deny_read: ['@/agents/bob']}"},
		"around a denial": {alice: "filesystem: {write: ['@/agents'], deny_read: ['@/agents/bob']}"},
		"beneath a denial": {
			alice:  "filesystem: {read: ['@/agents', '@/agents/bob/sub'], deny_read: ['@/agents/bob']}",
			faults: []string{"alice read agents/bob/sub bob writable", "bob write agents/bob/sub alice grant"},
		},
		"through a link": {
			alice:  "filesystem: {read: ['@/links/bob']}",
			faults: []string{"alice read agents/bob bob writable", "bob write agents/bob alice grant"},
		},
		"a glob": {
			alice:  "filesystem: {read: ['@/agents/*/sub']}",
			faults: []string{"alice read agents/bob/sub bob writable", "bob write agents/bob/sub alice grant"},
		},
		"a home": {
			alice: "filesystem: {read: ['@/box']}", bob: "home: '@/box/bob'",
			faults: []string{"alice read box/bob bob home"},
		},
		"one home": {
			alice: "home: '@/box'", bob: "home: '@/box'",
			faults: []string{"alice write box bob home", "bob write box alice home"},
		},
		"a private folder": {alice: "filesystem: {read: ['@'], deny_read: ['@/agents/bob']}", bob: "home: '~/bob'"},
		"one that is not": {
			alice: "filesystem: {read: ['~']}", bob: "home: '~/bob'", faults: []string{"alice read home/bob bob home"},
		},
		"a link on the way": {
			alice: "filesystem: {write: ['@/links']}", bob: "filesystem: {read: [{path: '@/links/box', shared: true}]}",
			faults: []string{"alice write links/box bob link"},
		},
		"a missing grant": {
			bob:    "filesystem: {read: [{path: '@/agents/alice/later', optional: true}]}",
			faults: []string{"alice write agents/alice/later bob grant"},
		},
		"a missing denial": {
			alice: "filesystem: {write: ['@/box'], deny_read: [{path: '@/box/bob', optional: true}]}",
			bob:   "home: '@/box/bob'", faults: []string{
				"alice write box/bob bob home", "bob write box/bob alice writable",
			},
		},
		"a profile": {
			alice: "filesystem: {write: ['@/fleet']}", faults: []string{"alice write fleet/bob.yaml bob profile"},
		},
		"a log": {
			alice: "filesystem: {write: ['@/logs']}", bob: "log: '@/logs/bob'",
			faults: []string{"alice write logs/bob bob log"},
		},
		"a secret": {
			alice: "filesystem: {read: ['@/keys']}", bob: secret, faults: []string{"alice read keys/token bob secret"},
		},
		"a common secret": {alice: "filesystem: {read: ['@/keys']}\n" + secret, bob: secret},
		"an overlay":      {alice: "filesystem: {overlay: ['@/box']}", bob: "filesystem: {overlay: ['@/box']}"},
		"a poisoned overlay": {
			alice: "filesystem: {write: ['@/box']}", bob: "filesystem: {overlay: ['@/box']}",
			faults: []string{"alice write box bob grant", "bob read box alice writable"},
		},
		"a mark on hooks": {
			alice:  "filesystem: {write: [{path: '@/agents/bob/.git/hooks', shared: true}]}",
			faults: []string{"alice write agents/bob/.git/hooks bob writable"},
			meant:  []string{"bob read agents/bob/.git/hooks alice writable"},
		},
		"an outbox": {
			alice: "filesystem: {read: ['@/box']}", bob: outbox,
			meant: []string{"alice read box bob writable", "bob write box alice grant"},
		},
		"a common folder": {
			alice: outbox, bob: outbox, meant: []string{"alice write box bob writable", "bob write box alice writable"},
		},
		"one mark of two": {
			alice: outbox, bob: "filesystem: {write: ['@/box']}", faults: []string{"alice write box bob writable"},
			meant: []string{"bob write box alice writable"},
		},
		"a reader's mark": {
			alice:  "filesystem: {read: [{path: '@/agents/bob', shared: true}]}",
			faults: []string{"alice read agents/bob bob writable"}, meant: []string{"bob write agents/bob alice grant"},
		},
		"a mark from above": {
			alice: outbox, bob: "filesystem: {read: ['@/box/sub']}", faults: []string{"alice write box/sub bob grant"},
			meant: []string{"bob read box/sub alice writable"},
		},
		"a mark on a log": {
			alice: outbox, bob: "log: '@/box/log'", faults: []string{"alice write box/log bob log"},
		},
		"a port":   {alice: "network: {allow: ['localhost:8080']}", bob: publishes, faults: port},
		"by range": {alice: "network: {allow: [127.0.0.0/8]}", bob: publishes, faults: port},
		"by a pin": {
			alice: "network: {allow: ['*.a.test'], hosts: {b.a.test: 127.0.0.1}}", bob: publishes, faults: port,
		},
		"a denied port": {alice: "network: {allow: [127.0.0.0/8], deny: ['localhost:8080']}", bob: publishes},
		"other ports":   {alice: "network: {allow: ['*', 0.0.0.0/0, 'localhost:3000']}", bob: publishes},
		"a shared port": {alice: "network: {allow: ['localhost:8080']}", bob: sharesPort, meant: port},
		"an accepted agent": {
			alice: "network: {allow: ['*.carrel']}", bob: accepts,
			meant: []string{"alice connect bob.carrel:3000 bob accepted"},
		},
		"that is not allowed": {alice: "network: {allow: ['*', '*.carrel'], deny: ['bob.*']}", bob: accepts},
		"round accept": {
			alice: "network: {allow: ['localhost:4000']}", bob: accepts + "\nbackend: seatbelt",
			faults: []string{"alice connect localhost:4000 bob published"},
		},
		"the host's port": {
			alice: "network: {allow: ['localhost:3000']}", bob: publishes + "\nbackend: seatbelt",
			faults: []string{"alice connect localhost:3000 bob published"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.folder("../agents/bob/sub")
			w.folder("../box/sub")
			w.folder("../logs")
			w.folder("../agents/bob/.git/hooks")
			w.file("../keys/token", "x")
			w.file("../keys/other", "x")
			w.link("../links/bob", "../agents/bob")
			w.link("../links/box", "../box")
			report := w.checked(w.agent("alice", c.alice), w.agent("bob", c.bob))
			w.wantReaches(report.Faults, c.faults...)
			w.wantReaches(report.Meant, c.meant...)
			if len(report.Invalid) > 0 {
				t.Error(report.Invalid)
			}
		})
	}
}

func TestCheckShowsWhatARunDoes(t *testing.T) {
	w := newWorld(t)
	notes := w.file("../agents/bob/notes", "x")
	w.agent("bob", "")
	w.agent("carol", "")
	w.probes([]string{"-p", w.agent("alice", "")}, steps{"read " + notes, absent})
	r := w.checkCommand("../fleet").succeeds()
	contains(t, r.stdout, "apart: 3 agents")
	r.saysNothing()

	w.probes([]string{"-p", w.agent("alice", "filesystem: {read: ['@/agents/bob']}")},
		steps{"open " + notes + " r", "ok"})
	r = w.checkCommand("../fleet")
	contains(t, r.stdout, " 1 alice   \\   R   .\n 2 bob     W   \\   .\n 3 carol   .   .   \\\n",
		"not apart: 2 faults",
		fmt.Sprintf("alice can read %s, which bob writes\n  alice: ../fleet/alice.yaml:2: filesystem.read\n"+
			"  bob: %s:2: filesystem.write\n", w.path("../agents/bob"), w.path("../team/own.yaml")))
	if r.state.ExitCode() != 1 {
		t.Error(r.state)
	}
}

func TestCheckNamesEveryInvalidProfile(t *testing.T) {
	w := newWorld(t)
	w.checkCommand().want(125, "").says("carrel check PROFILE|DIR")
	w.checkCommand(w.folder("../empty")).want(125, "").says("holds no .yaml")
	for name, text := range map[string]string{
		"good.yaml": "workdir: /tmp", "key.yaml": "netwrk: {}", "empty.yml": "",
		"host.json": `{"network": {"allow": ["https://a.test/"]}}`,
		"path.yaml": "filesystem: {read: [/no/such/path]}", "backend.yaml": "workdir: /tmp\nbackend: landlock",
		"notes.txt": "[", ".#lock.yaml": "[",
	} {
		w.file("../home/.config/carrel/profiles/"+name, text)
	}
	r := w.checkCommand().want(125, "incomplete: 1 agent checked, and 5 could not be\n")
	r.says("key.yaml:1", "empty.yml", "host.json:1", "/no/such/path does not exist", "landlock is a weak backend")
	if report := w.checked(); len(report.Invalid) != 5 {
		t.Error(report.Invalid)
	}
	w.folder("good")
	w.checkCommand("good").want(0, "valid: 1 agent, so there is nothing to compare\n")
	for names, cause := range map[string]string{"a,../b": "plain word", "a,,b": "empty", "a,a": "twice"} {
		w.checkCommand("--names", names, "good").want(125, "").says("--names", cause)
	}
}

func TestCheckMakesAnAgentOfEachName(t *testing.T) {
	w := newWorld(t)
	const template = "workdir: ../new/${name}\nfilesystem:\n  write: [.]\n  deny_write: [package.json]\n" +
		"  read: ['src/*.go'%s]\n"
	fleet := w.file("../fleet/fleet.yaml", fmt.Sprintf(template, ""))
	report := w.checked("--names", "a,b", "--names", "c", fleet, w.profile("workdir: /tmp")[1])
	if !report.Apart || len(report.Agents) != 4 || len(report.Warnings) != 3 {
		t.Fatalf("%+v", report)
	}
	contains(t, report.Warnings[0], w.path("../new/a")+" does not exist yet")
	w.refuses([]string{"-p", fleet, "--name", "a"}, "new/a")

	w.file("../fleet/fleet.yaml", fmt.Sprintf(template, ", .."))
	w.wantReaches(w.checked("--names", "a,b", fleet).Faults, "a read new/b b writable", "b read new/a a writable")

	forgetful := w.profile("filesystem: {write: [.]}")[1]
	w.wantReaches(w.checked("--names", "a,b", forgetful).Faults, "a write workspace b writable",
		"b write workspace a writable")
	w.wantReaches(w.checked(forgetful, w.profile("filesystem: {write: [.]}")[1]).Faults,
		"agent#1 write workspace agent#2 writable", "agent#2 write workspace agent#1 writable")
}

func TestCheckTakesABaseForNoAgent(t *testing.T) {
	w := newWorld(t)
	base := w.file("../fleet/base.yaml", "filesystem: {write: [.]}")
	w.file("../fleet/alice.yaml", "extends: [./base.yaml]\nworkdir: "+w.folder("alice"))
	w.checkCommand("../fleet").want(0, "valid: 1 agent, so there is nothing to compare\n").
		says("base.yaml is checked only as a part")
	w.wantReaches(w.checked("../fleet", base).Faults, "base write workspace/alice alice writable",
		"alice write workspace/alice base writable")
}

func TestCheckWarns(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "TMPDIR="+w.folder("../tmp"))
	w.file("../home/.toolrc", "x")
	w.agent("alice", "filesystem: {write: [~/.toolrc], read: ['@/tmp']}")
	w.agent("bob", "")
	w.checkCommand("../fleet").succeeds().says("alice.yaml:2: filesystem.write: "+w.home+"/.toolrc is a single file",
		w.path("../tmp")+", your TMPDIR")
	w.agent("bob", "backend: landlock\nweak: true")
	w.wantReaches(w.checked("../fleet").Faults, "alice read tmp/carrel-RUN2 bob private")

	w.agent("bob", "filesystem: {write: [{path: "+w.folder("../boxes/bob")+", shared: true}]}")
	for _, folder := range []string{"boxes", "boxes/bob"} {
		w.agent("alice", "filesystem: {read: ['@/"+folder+"']}")
		w.checkCommand("../fleet").succeeds().says("alice.yaml:2: filesystem.read: alice reads what bob writes",
			"mark this entry too")
		w.agent("alice", "filesystem: {read: [{path: '@/"+folder+"', shared: true}]}")
		w.checkCommand("../fleet").succeeds().saysNothing()
	}
}

func TestCheckSeesRunningAgentsAsTheyAreNow(t *testing.T) {
	w, alice, bob := newWorld(t), newName(), newName()
	w.startSteps([]string{"-p", w.agent(alice, "")}, nil)
	bobs := w.agent(bob, "network: {accept: {3000: ['*']}}")
	w.startSteps([]string{"-p", bobs}, nil)
	// Other tests' runs are there too.
	reaches := func(args ...string) []checkedReach {
		ours := func(id string) bool { return strings.HasPrefix(id, alice) || strings.HasPrefix(id, bob) }
		report := w.checked(args...)
		return slices.DeleteFunc(append(report.Faults, report.Meant...),
			func(r checkedReach) bool { return !ours(r.From) || !ours(r.To) })
	}
	w.wantReaches(reaches("--running", bobs))
	target := strings.ToLower(bob) + ".carrel:3000"
	want := []string{alice + " connect " + target + " " + bob + " accepted"}
	w.carrel("grant", alice, "--allow", target).want(0, "")
	if mounts.present() {
		w.carrel("grant", alice, "--read", w.path("../agents/"+bob)).want(0, "")
		want = append(want, alice+" read agents/"+bob+" "+bob+" writable", bob+" write agents/"+bob+" "+alice+" grant")
	}
	w.wantReaches(reaches("--running"), want...)
	w.wantReaches(reaches("../fleet"))
}
