package e2e

import (
	"os"
	"strings"
	"testing"
)

var liveGrants = feature{"live grants of paths", []string{"landlock", "seatbelt"}}

func TestAnAgentCannotBlockAnUnrelatedGrant(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(liveGrants)
	w.folder("out")
	w.file("key.pem", "secret")
	w.file("../docs/a", "text")
	flags := w.profile("filesystem: {write: [., ./out], deny_read: ['**/*.pem']}")
	// Each of these makes the profile fail to resolve: a missing grant, and a tree too deep for the glob.
	sabotage := "rmdir out && mkdir -p " + strings.Repeat("d/", 300)
	agent := w.start(w.command(named(name, flags), "-c", sabotage+" && echo up; read go; cat ../docs/a")).expect("up")
	w.refuses(flags, "folders deep")
	w.carrel("grant", name, "--read", "../docs").want(0, "")
	agent.send("\n").end().want(0, "text")
}

func TestAGrantKeepsCheckTrue(t *testing.T) {
	w, alice, bob := newWorld(t), newName(), newName()
	w.needs(liveGrants)
	shelf := w.folder("../shelf")
	flags := w.profile("filesystem: {write: [.], read: [%s], deny_read: ['%[1]s/agent-*']}", shelf)
	w.folder(shelf + "/agent-a")
	reads := steps{"read " + shelf + "/agent-b/work", "bob's"}
	agent := w.startSteps(named(alice, flags), reads)
	w.file(shelf+"/agent-b/work", "bob's")
	w.startSteps(named(bob, []string{"--cwd", shelf + "/agent-b"}), nil)
	fault := alice + " can read " + shelf + "/agent-b"
	contains(t, w.carrel("check", "--running").stdout, fault)
	w.carrel("grant", alice, "--read", w.folder("../other")).want(0, "")
	contains(t, w.carrel("check", "--running").stdout, fault)
	agent.finishes(reads)
}

func TestATraceStaysTrueAfterAGrant(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(liveGrants)
	log := w.path("../log")
	early := w.file("early.key", "hidden")
	flags := append(w.profile("filesystem: {write: [.], deny_read: ['*.key']}\nlog: %s", log), "--trace")
	reads := steps{"read late.key", "seen", "read early.key", denied}
	agent := w.startSteps(named(name, flags), reads)
	late := w.file("late.key", "seen")
	w.carrel("grant", name, "--read", w.folder("../other")).want(0, "")
	agent.finishes(reads)
	contains(t, w.contents(log), `"kind":"read","target":"`+early+`","verdict":"deny"`)
	if strings.Contains(w.contents(log), `"kind":"read","target":"`+late) {
		t.Errorf("a read that succeeded is logged as denied: %s", w.contents(log))
	}
}

func TestAGrantHidesWhatTheDenialsMatchByThen(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(liveGrants)
	docs := w.folder("../docs")
	gone := w.file(docs+"/gone.key", "")
	flags := w.profile("filesystem: {write: [.], deny_read: ['%s/**/*.key', %[1]s/token, {path: '%[1]s-*', final: true}]}", docs)
	reads := steps{"read " + docs + "/new/a", "text", "read " + docs + "/new/b.key", denied, "read " + docs + "/token", denied}
	agent := w.startSteps(named(name, flags), reads)
	check(t, os.Remove(gone))
	w.file(docs+"/new/a", "text")
	w.file(docs+"/new/b.key", "secret")
	w.file(docs+"/token", "secret")
	w.carrel("grant", name, "--read", docs).want(0, "")
	w.carrel("grant", name, "--read", w.folder(docs+"-late/inner")).want(125, "").says("does not lift")
	agent.finishes(reads)
}

func TestAGrantCannotHandOverTheLinkToAnotherGrant(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(liveGrants)
	link := w.link("../links/docs", w.folder("../docs"))
	w.startSteps(named(name, w.profile("filesystem: {write: [.], read: [%s]}", link)), nil)
	w.carrel("grant", name, "--write", "../links").want(125, "").says("could have planted the symlink " + link)
	w.carrel("grant", name, "--read", "../links").want(0, "")
}

func TestAMoveBesideALiveGrantFails(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(liveGrants)
	work := w.file("../home/src/project/work", "text")
	w.folder("../home/.cache/tool")
	agent := w.start(w.command(named(name), "-c", "echo up; read go; mv "+work+" ~/src; echo $?; touch ~/.cache/new; echo $?"))
	agent.expect("up")
	w.carrel("grant", name, "--write", "~/src/project", "--write", "~/.cache/tool").want(0, "")
	agent.send("\n").end().want(0, "1\n0\n")
	contains(t, w.contents(work), "text")
}
