package e2e

import (
	"regexp"
	"strings"
	"testing"
)

// screen is `carrel top` in a tmux window of 80 by 24. It shows other tests' agents too.
type screen struct {
	w      *world
	socket string
}

func (w *world) top() screen {
	s := screen{w, w.path("../tmux")}
	s.tmux("-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", carrel()+" top; echo ended $?; cat")
	w.Cleanup(func() { s.tmux("kill-server") })
	return s
}

func (s screen) tmux(args ...string) string {
	s.w.Helper()
	return s.w.finish(s.w.host(program(s.w.T, "tmux"), append([]string{"-S", s.socket}, args...)...)).succeeds().stdout
}

func (s screen) press(keys ...string) { s.tmux(append([]string{"send-keys"}, keys...)...) }

func (s screen) shows(pattern string) (text string) {
	s.w.Helper()
	defer func() {
		if s.w.Failed() {
			s.w.Log(text)
		}
	}()
	s.w.eventually(pattern, func() bool {
		text = s.tmux("capture-pane", "-p")
		return regexp.MustCompile(pattern).MatchString(text)
	})
	return text
}

// It is not parallel, since the keys would answer other tests' questions.
func TestTopAnswersAndStops(t *testing.T) {
	w, name := newSerialWorld(t), newName()
	w.needs(ownNetwork)
	w.needsIsolation()
	port, _ := w.site(nil)
	flags := named(name, w.allowing(), w.profile(`network: {ask: ["*"], ask_timeout: 3m}`))
	top := w.top()
	top.shows("no agent is running")
	fetch := func(host string) string { return "fetch connect " + host + ":" + port }
	agent := w.startProbe(flags, fetch("ok.test"), fetch("no.test"), fetch("other.test"), "fetch socks \x1bc:1", "wait")
	for _, step := range []struct{ host, key, result string }{
		{"ok.test", "a", "hello ok.test"}, {"no.test", "r", "403"}, {"other.test", "s", "hello other.test"},
	} {
		// The hint appears once the selection has settled.
		top.shows(`(?s)> ` + name + ` +` + step.host + `:.*a allow`)
		top.press(step.key)
		agent.expect(step.result)
	}
	top.shows("saved to")
	saved := w.contents(flags[3])
	if !strings.Contains(saved, "other.test:"+port) || strings.Contains(saved, "ok.test") {
		t.Errorf("the profile is %q", saved)
	}
	agent.expect("socks 2", "waiting")
	top.shows(`(?s)> ` + name + ` .* probe.*denied connect \\x1bc.*x stop`)

	top.press("o")
	top.shows(`[$#] *\n`)
	top.press("echo in $HTTP_PROXY; read go; exit", "Enter")
	top.shows("in http://")
	top.press("Enter")
	top.shows("x stop")

	top.press("x", "n", "x")
	top.shows("Stop " + name)
	top.press("y")
	top.shows("stopped " + name)
	if state := agent.end().state.String(); state != "signal: terminated" {
		t.Errorf("it ended with %s", state)
	}
	top.press("q")
	top.shows("ended 0")
	w.carrel("top").want(125, "").says("needs a terminal")
}
