package e2e

import (
	"strings"
	"testing"
)

func TestAConnectionWaitsForAnAnswerByEveryRoute(t *testing.T) {
	for _, route := range routes {
		t.Run(route, func(t *testing.T) {
			w, name := newWorld(t), newName()
			w.needs(ownNetwork)
			port, hosts := w.site(nil)
			flags := named(name, w.allowing(), w.profile(`network: {ask: ["*:%s"], ask_timeout: 3m}`, port))
			yes, no := "fetch "+route+" ok.test:"+port, "fetch "+route+" other.test:"+port
			agent := w.startSteps(flags, steps{yes, "", yes, "", no, "", no, ""}).proceed()
			w.waitsFor(name, "ok.test:"+port)
			w.saw(hosts, "")
			w.carrel("grant", name, "--allow", "ok.test:"+port).want(0, "")
			agent.expect("hello ok.test", "hello ok.test")
			w.waitsFor(name, "other.test:"+port)
			w.carrel("revoke", name, "--allow", "other.test").want(0, "")
			if first := agent.line(); strings.Contains(first, "hello") {
				t.Errorf("after the refusal it got %q", first)
			}
			agent.expect(refusedBy[route]).end().succeeds()
			w.saw(hosts, "ok.test")
		})
	}
}

// The Host header of a plain request is a way to name a host too.
func TestAHostThatIsNamedInsideAConnectionWaits(t *testing.T) {
	w, name := newWorld(t), newName()
	port, hosts := w.site(nil)
	flags := named(name, w.allowing(port), w.profile(`network: {ask: [other.test], ask_timeout: 3m}`))
	agent := w.startProbe(flags, "fetch connect ok.test:"+port+" other.test")
	w.waitsFor(name, "other.test:"+port)
	w.saw(hosts, "")
	w.carrel("grant", name, "--allow", "other.test").want(0, "")
	agent.expect("hello other.test")
}

func TestAFloodOfNamesIsBounded(t *testing.T) {
	w, name := newWorld(t), newName()
	const flood = `
import os, socket, sys, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["HTTP_PROXY"])
def ask(i):
    s = socket.create_connection((proxy.hostname, proxy.port))
    s.sendall(b"CONNECT n%d.test:443 HTTP/1.1\r\n\r\n" % i)
    return s
waiting = [ask(i) for i in range(16)]
sys.stdin.readline()
print(all(ask(i).recv(12) == b"HTTP/1.1 403" for i in range(16, 600)), flush=True)
sys.stdin.readline()`
	w.needs(ownNetwork)
	flags := named(name, w.allowing(), w.profile(`network: {ask: ["*"], ask_timeout: 3m}`))
	agent := w.start(w.command(flags, program(t, "python3"), "-c", flood))
	w.eventually("16 questions", func() bool { return len(w.denials(name)) == 16 })
	agent.send("\n").expect("True")
	listed := w.denials(name)
	if len(listed) != 256+16 || !listed[256].Waiting || !strings.Contains(listed[255].Rule, "16 questions are open") {
		t.Errorf("%d are listed, with %+v", len(listed), listed[len(listed)-17:])
	}
}

func TestNoAnswerIsARefusalAndNoNameIsLookedUp(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	resolver, names := w.nameServer(nil)
	flags := w.profile(writesWorkspace+
		`network: {ask: ["*"], ask_timeout: 50ms, resolver: "%s", allow: [listed.test]}`, resolver)
	w.run(flags, "-c", `curl -s http://secret.test/; curl -s --noproxy '*' http://direct.test/
		curl -s http://listed.test/; exit 1`).says("secret.test:80", "direct.test:80", "no answer came within 50ms")
	w.saw(names, "listed.test")
	w.refuses(w.profile("network: {ask_timeout: 60}"), "network.ask_timeout", "such as 60s")
	w.refuses(w.profile("network: {ask: [localhost]}"), "network.ask", "needs a port")
}
