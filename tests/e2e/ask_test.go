package e2e

import "testing"

func TestNoAnswerIsARefusalAndNoNameIsLookedUp(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	resolver, names := w.nameServer(nil)
	flags := w.profile(writesWorkspace+
		`network: {ask: ["*"], ask_timeout: 50ms, resolver: "%s", allow: [listed.test]}`, resolver)
	w.run(flags, "-c", `curl -s http://secret.test/; curl -s --noproxy '*' http://direct.test/; curl -s http://listed.test/
		exit 1`).says("secret.test:80", "direct.test:80", "no answer came within 50ms")
	w.saw(names, "listed.test")
	w.refuses(w.profile("network: {ask_timeout: 60}"), "network.ask_timeout", "such as 60s")
	w.refuses(w.profile("network: {ask: [localhost]}"), "network.ask", "needs a port")
}
