package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
)

func TestASavedGrantServesTheNextRun(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(ownNetwork)
	port := w.greeter("hello")
	const format = "# mine\nfilesystem: {write: [%s]}\nnetwork:\n  hosts: {ok.test: 127.0.0.1}  # pinned\n" +
		"  allow:\n    - a.test  # first%s\n\n# the end\n"
	// In the workspace, where only a mount keeps the agent from writing it.
	profile := w.file("agent.yaml", fmt.Sprintf(format, w.workspace, ""))
	if !mounts.present() {
		profile = w.file("../agent.yaml", fmt.Sprintf(format, w.workspace, ""))
	}
	flags := named(name, []string{"-p", profile})
	dial := steps{"dial tcp ok.test:" + port, "hello"}
	agent := w.startSteps(flags, dial)
	for range 2 {
		w.carrel("grant", name, "--allow", "ok.test:"+port, "--save").want(0, "").says("saved to " + profile)
	}
	w.carrel("grant", name, "--allow", "not a host", "--save").want(125, "")
	w.carrel("grant", name, "--read", w.folder("../a*"), "--save").want(125, "").says("nothing was granted", "glob")
	if got, want := w.contents(profile), fmt.Sprintf(format, w.workspace, "\n    - \"ok.test:"+port+`"`); got != want {
		t.Errorf("the profile is %q, want %q", got, want)
	}
	agent.finishes(dial)
	w.probes(flags, dial)
}

func TestASavedPathServesTheNextRun(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(mounts)
	flags := named(name, w.profile(writesWorkspace))
	read := steps{"read " + w.file("../docs/a", "text"), "text"}
	agent := w.startSteps(flags, read)
	w.carrel("grant", name, "--read", "../docs/", "--save").want(0, "")
	agent.finishes(read)
	contains(t, w.contents(flags[1]), `["`+w.path("../docs")+`"]`)
	w.probes(flags, read)
}

func TestWhatCannotBeSavedIsNotGranted(t *testing.T) {
	w := newWorld(t)
	settings := w.file("../settings.json", `{"network": {"allowedDomains": ["a.test"]}}`)
	aliased := w.profile(writesWorkspace + "network: {allow: &hosts [a.test], ask: *hosts}")
	for want, flags := range map[string][]string{"no profile's file": {"-p", settings}, "alias": aliased} {
		name := newName()
		w.startSteps(named(name, flags), nil)
		w.carrel("grant", name, "--allow", "b.test", "--save").want(125, "").says("nothing was granted", want)
		if allowed := w.agents(name)[0].Allow; len(allowed) != 1 {
			t.Errorf("it may reach %q", allowed)
		}
	}
}

func TestAPortIsPublishedLaterAndAReachIsWarnedOf(t *testing.T) {
	w, server, client := newWorld(t), newName(), newName()
	w.needs(ownNetwork)
	const serve = `
import socket
s = socket.create_server(("127.0.0.1", 3000))
print("up", flush=True)
while True: s.accept()[0].sendall(b"inside")`
	own := func(name string) []string {
		folder := w.folder("../" + name)
		return named(name, w.profile("workdir: %s\nfilesystem: {write: [%[1]s]}", folder))
	}
	w.start(w.command(own(server), program(t, "python3"), "-c", serve)).expect("up")
	w.startSteps(own(client), nil)
	picked := strings.TrimSpace(w.carrel("grant", server, "--publish", "0:3000").succeeds().stdout)
	chosen := "127.0.0.1:" + w.freePort()
	for range 2 {
		w.carrel("grant", server, "--publish", chosen[len("127.0.0.1:"):]+":3000").want(0, chosen+"\n")
	}
	for _, address := range []string{picked, chosen} {
		conn, err := net.Dial("tcp", address)
		check(t, err)
		if said, _ := io.ReadAll(conn); string(said) != "inside" {
			t.Errorf("%s said %q", address, said)
		}
		conn.Close()
	}
	twice := w.freePort()
	w.run(w.profile(writesWorkspace+`network: {publish: [%s, "%[1]s:%[1]s"]}`, twice), "true").want(0, "")
	w.carrel("grant", server, "--publish", w.greeter("")+":3000").want(125, "").says("choose another host port")
	w.carrel("grant", server, "--publish", "0:3128").want(125, "").says("gateway's own")

	w.carrel("grant", client, "--allow", "a.test").want(0, "").saysNothing()
	w.carrel("grant", client, "--allow", picked).want(0, "").
		says("warning: now "+client+" can connect to ", "which "+server+" publishes")
	if mounts.present() {
		said := w.carrel("grant", client, "--read", "../"+server).want(0, "").
			says(client + " can read " + w.path("../"+server) + ", which " + server + " writes")
		if strings.Contains(said.stderr, "publishes") {
			t.Errorf("an old reach is named again: %s", said.stderr)
		}
	}
}

func TestARotatedLogIsReopenedAndFollowed(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	log := w.path("../logs/log")
	ask := func(host string) string { return "fetch connect " + host + ":1" }
	flags := append(w.allowing(), "--log", log)
	agent := w.startProbe(flags, ask("a.test"), "wait", ask("b.test"), "wait", ask("c.test"))
	agent.expect("403", "waiting")
	follower := w.start(w.host(carrel(), "log", "--follow", "--denied", log))
	contains(t, follower.line(), "a.test:1")
	check(t, os.Rename(log, log+".1"))
	agent.proceed().expect("403", "waiting")
	contains(t, follower.line(), "b.test:1")
	check(t, os.Remove(log))
	agent.proceed().end().succeeds()
	contains(t, follower.line(), "c.test:1")
	contains(t, w.contents(log), "c.test:1", `"kind":"exit"`)
	if strings.Contains(w.contents(log+".1"), "b.test") {
		t.Error("the old file got a later record")
	}
}

// The command could have made the new file, or linked it to another.
func TestALogInAWritableFolderIsNotReopened(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	log := w.path("log")
	agent := w.startProbe(append(w.allowing(), "--log", log), "wait", "fetch connect a.test:1").expect("waiting")
	check(t, os.Rename(log, log+".1"))
	agent.proceed().end().says("the old file")
	contains(t, w.contents(log+".1"), "a.test:1")
}
