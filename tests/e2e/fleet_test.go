package e2e

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

type listedAgent struct {
	Name, Run, Workdir string
	PID                int
	Answers            bool
	Allow              []string
}

func (w *world) agents(name string) (all []listedAgent) {
	w.Helper()
	check(w, json.Unmarshal([]byte(w.carrel("ps", "--json").succeeds().stdout), &all))
	return slices.DeleteFunc(all, func(a listedAgent) bool { return a.Name != name })
}

func TestPsAndStop(t *testing.T) {
	w, name := newWorld(t), newName()
	log := w.path("../log")
	polite := w.start(w.command(named(name, []string{"--allow", "ok.test", "--log", log}), "-c", `trap 'exit 7' TERM; echo up; while :; do sleep 0.05; done`)).expect("up")
	listed := w.agents(name)
	if len(listed) != 1 || listed[0].PID != polite.Process.Pid || listed[0].Workdir != w.workspace || !slices.Equal(listed[0].Allow, []string{"ok.test"}) {
		t.Fatalf("ps gave %+v", listed)
	}
	contains(t, w.carrel("ps").succeeds().stdout, name, listed[0].Run)

	deaf := w.start(w.command(named(name), "-c", `trap '' TERM; echo up; sleep 1000`)).expect("up")
	w.carrel("stop", name).want(125, "").says("2 runs are named", listed[0].Run)
	w.carrel("stop", listed[0].Run, "--grace", "3m").want(0, "")
	contains(t, w.contents(log), `"rule":"carrel stop"`, `"status":7`)
	polite.end().want(7, "")
	w.carrel("stop", "--grace", "50ms", strings.ToLower(name)).want(0, "")
	if state := deaf.end().state.String(); state != "signal: killed" {
		t.Errorf("the deaf command ended with %s", state)
	}
	w.carrel("stop", name).want(125, "").says("no agent named")
}

func TestACrashLeavesTheNameFree(t *testing.T) {
	w, name := newWorld(t), newName()
	crashed := w.startSteps(named(name), nil)
	check(t, crashed.Process.Signal(syscall.SIGKILL))
	crashed.end()
	next := w.startSteps(named(name), nil)
	if listed := w.agents(name); len(listed) != 1 || listed[0].PID != next.Process.Pid {
		t.Errorf("ps gave %+v", listed)
	}
	w.carrel("grant", name, "--allow", "ok.test").want(0, "")
}

func TestGrantAndRevokeAHost(t *testing.T) {
	w, name := newWorld(t), newName()
	w.needs(ownNetwork)
	port, local, log := w.greeter("hello"), w.greeter("local"), w.path("../log")
	flags := w.profile(writesWorkspace+"log: %s\nnetwork: {deny: [never.test], hosts: {ok.test: 127.0.0.1}}", log)
	dial, dialLocal := "dial tcp ok.test:"+port, "dial tcp 127.0.0.1:"+local
	agent := w.startProbe(named(name, flags), dial, dialLocal, "wait", dial, dialLocal, "wait", dial, "wait", dial)
	agent.expect("NXDOMAIN", "ECONNREFUSED", "waiting")
	w.carrel("grant", name, "--allow", "OK.test:"+port, "--allow", "localhost:"+local).want(0, "")
	agent.proceed().expect("hello", "local", "waiting")
	w.carrel("revoke", name, "--allow", "ok.test").want(0, "")
	agent.proceed().expect("NXDOMAIN", "waiting")
	w.carrel("revoke", name, "--allow", "ok.test").want(125, "").says("no rule allows ok.test")
	w.carrel("grant", name, "--allow", "never.test").want(125, "").says("stays denied", "agent.yaml:")
	w.carrel("grant", name, "--allow", "https://a.test/").want(125, "").says(`write "a.test"`)
	w.carrel("grant", name, "--allow", "OK.test:"+port).want(0, "")
	agent.proceed().expect("hello").end().succeeds()
	contains(t, w.contents(log), `"kind":"grant","target":"ok.test","verdict":"deny"`)
	if n := strings.Count(w.contents(log), `"kind":"grant","target":"OK.test:`+port+`","verdict":"allow"`); n != 2 {
		t.Errorf("the log has %d of the 2 grants", n)
	}
}

func TestRevokeEndsOnlyThatHostsConnections(t *testing.T) {
	w, name := newWorld(t), newName()
	listener, port := w.listen()
	accepted := make(chan net.Conn, 2)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			accepted <- conn
		}
	}()
	flags := w.profile(writesWorkspace + "network: {allow: ['*.test'], hosts: {a.test: 127.0.0.1, b.test: 127.0.0.1}}")
	agent := w.start(w.command(named(name, flags), "-c", `for host in a b; do (curl -spm 200 http://$host.test:`+port+`; echo " $host $?") & done; wait`))
	servers := map[string]net.Conn{}
	for range 2 {
		conn := <-accepted
		defer conn.Close()
		for lines := bufio.NewScanner(conn); lines.Scan() && lines.Text() != ""; {
			if host, ok := strings.CutPrefix(lines.Text(), "Host: "); ok {
				servers[host[:1]] = conn
			}
		}
	}
	w.carrel("revoke", name, "--allow", "a.test").want(0, "")
	agent.expect(" a 56")
	_, err := io.WriteString(servers["b"], "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nopen")
	check(t, err)
	agent.expect("open b 0")
}

func TestGrantAPath(t *testing.T) {
	w, name := newWorld(t), newName()
	docs, out, project := w.folder("../docs"), w.folder("../out"), w.folder("../home/src/project")
	w.file(docs+"/a", "text")
	w.file(docs+"/key", "secret")
	w.file(project+"/.git/config", "")
	w.file(project+"/.git/HEAD", "ref: refs/heads/main\n")
	w.file(project+"/deep/key", "secret")
	single, link := w.file("../single", "one"), w.link("../link", w.folder("../real"))
	w.file("../real/b", "linked")
	flags := w.profile("filesystem: {write: [.], deny_read: [%s/key, %s/deep/key]}\nlog: ../log", docs, project)
	before := steps{"read " + docs + "/a", absent, "write " + out + "/a", absent}
	w.probes(flags, before)
	if !mounts.present() {
		agent := w.startSteps(named(name, flags), before)
		w.carrel("grant", name, "--read", docs).want(125, "").says("fixes its paths at the start")
		agent.finishes(before)
		return
	}
	after := steps{
		"read " + docs + "/a", "text", "write " + docs + "/a", "EROFS", "read " + docs + "/key", "EACCES", "write " + out + "/a", "ok",
		"read " + single, "one", "read " + link + "/b", "linked", "write " + project + "/a", "ok", "write " + project + "/.git/config", "EROFS",
		"read " + project + "/deep/key", "EACCES", "rename " + project + "/deep " + project + "/free", "EBUSY",
		"rename " + project + "/a " + project + "/deep/a", "ok", "write " + w.root + "/new", "EROFS", "write " + project + "/.envrc", "ok",
		"rename " + w.home + "/src " + w.home + "/moved", "ok",
	}
	agent := w.startProbe(named(name, flags), slices.Concat([]string{"wait"}, after.verbs(), []string{"wait", "read " + w.home + "/moved/project/deep/key"})...).expect("waiting")
	w.carrel("grant", name, "--read", "../docs", "--read", single, "--read", link, "--write", out, "--write", "~/src/project").want(0, "")
	w.carrel("grant", name, "--read", docs+"/key").want(125, "").says("agent.yaml:1", "does not lift")
	w.carrel("grant", name, "--read", "../missing").want(125, "").says("does not exist")
	w.carrel("grant", name, "--read", w.root).want(125, "").says("grant the folders beside it")
	w.link("planted", w.folder("../victim"))
	w.carrel("grant", name, "--read", "planted").want(125, "").says("could have planted")
	agent.proceed()
	for pair := range slices.Chunk(after, 2) {
		if got := agent.line(); got != pair[1] {
			t.Errorf("%s: got %q, want %q", pair[0], got, pair[1])
		}
	}
	agent.expect("waiting")
	check(t, os.Rename(w.file("../replacement", "new secret"), project+"/deep/key"))
	w.eventually("the denial laid again", func() bool { return strings.Contains(w.contents("../log"), `"target":"`+project+`/deep/key"`) })
	agent.proceed().expect("EACCES").end().succeeds().says(project + "/.envrc appeared")
	contains(t, w.contents(out+"/a"), "written")
	contains(t, w.contents("../log"), `"target":"`+out+`","verdict":"allow","rule":"carrel grant --write"`)
}

func TestNoSandboxReachesTheControlPath(t *testing.T) {
	w, name := newWorld(t), newName()
	w.startSteps(named(name), nil)
	flags := w.profile("workdir: /usr\nfilesystem: {read: [/]}")
	w.run(flags, carrel(), "grant", name, "--allow", "evil.test").want(125, "")
	listed := w.agents(name)
	w.carrel("grant", name, "--allow", "ok.test").want(0, "")
	if len(listed) != 1 || len(listed[0].Allow) > 0 {
		t.Fatalf("ps gave %+v", listed)
	}
	if backend != "seatbelt" {
		socket := "@carrel/" + strings.TrimSpace(w.finish(w.host("id", "-u")).stdout) + "/" + listed[0].Run + "-" + name
		conn, err := net.Dial("unix", socket)
		check(t, err)
		conn.Close()
		w.probes(flags, steps{"dial unix " + socket, "ECONNREFUSED"})
		// Nor can it pose as an agent.
		impostor := newName()
		w.startProbe(flags, "listen unix "+strings.Replace(socket, name, impostor, 1)+" hello", "wait").expect("ok", "waiting")
		w.carrel("stop", impostor).want(125, "").says("no agent named")
	}
}

func TestAgentToAgent(t *testing.T) {
	w, alice, bob := newWorld(t), newName(), newName()
	w.needs(ownNetwork)
	open, closed, log := w.freePort(), w.freePort(), w.path("../log")
	server := w.profile(writesWorkspace+"log: %s\nnetwork: {accept: {%s: [%s]}}", log, open, alice)
	running := w.startProbe(named(bob, server), "listen tcp 127.0.0.1:"+open+" hello", "listen tcp 127.0.0.1:"+closed+" private", "wait").expect("ok", "ok", "waiting")
	address := bob + ".carrel:" + open
	allowed := []string{"--allow", address, "--allow", bob + ".carrel:" + closed}
	w.probes(named(alice, allowed), steps{"dial tcp " + address, "hello"})
	curl := func(flags []string, to string) result {
		return w.run(flags, program(t, "curl"), "-sS", "--http0.9", "-p", "http://"+to)
	}
	curl(named(alice, allowed), bob+".carrel:"+closed).want(56, "").says("403", "not in network.accept of")
	curl(named(newName(), allowed), address).want(56, "").says("403", "not in network.accept of")
	curl(named(alice, []string{"--allow", "*"}), address).want(56, "").says("403", "not in network.allow")
	w.probesOutside(steps{"dial tcp 127.0.0.1:" + open, "ECONNREFUSED"})
	running.proceed().end().succeeds()
	curl(named(alice, allowed), address).want(56, "").says("502")
	contains(t, w.contents(log), `"target":"port `+open+`, from `+alice+`","verdict":"allow"`, `"target":"port `+closed+`, from `+alice+`","verdict":"deny"`)
	w.refuses(w.profile("network: {accept: {3128: [bob]}}"), "agent.yaml:1", "gateway's own")
}
