package e2e

import (
	"slices"
	"strings"
)

// steps are probe verbs, each followed by the line that it must give.
type steps []string

func (s steps) verbs() (verbs []string) {
	for pair := range slices.Chunk(s, 2) {
		verbs = append(verbs, pair[0])
	}
	return verbs
}

func (w *world) probes(flags []string, s steps) result {
	w.Helper()
	return w.run(flags, append([]string{probe()}, s.verbs()...)...).gives(s)
}

// probesOutside is the control for a wall that no profile can lift.
func (w *world) probesOutside(s steps) {
	w.Helper()
	w.finish(w.host(probe(), s.verbs()...)).gives(s)
}

func (r result) gives(s steps) result {
	r.t.Helper()
	lines := strings.Split(strings.TrimSuffix(r.succeeds().stdout, "\n"), "\n")
	if len(lines) != len(s)/2 {
		r.t.Fatalf("got %d lines for %d steps: %q", len(lines), len(s)/2, lines)
	}
	for i, line := range lines {
		if line != s[2*i+1] {
			r.t.Errorf("%s: got %q, want %q", clip(s[2*i]), clip(line), s[2*i+1])
		}
	}
	return r
}

func (w *world) startProbe(flags []string, verbs ...string) *running {
	w.Helper()
	return w.start(w.command(flags, append([]string{probe()}, verbs...)...))
}

// proceed ends the probe's verb "wait".
func (r *running) proceed() *running {
	r.w.Helper()
	return r.send("\n").expect("ok")
}

// startSteps starts a probe that waits first, and must then give s.
func (w *world) startSteps(flags []string, s steps) *running {
	w.Helper()
	return w.startProbe(flags, append([]string{"wait"}, s.verbs()...)...).expect("waiting")
}

func (r *running) finishes(s steps) {
	r.w.Helper()
	r.send("\n").end().gives(append(steps{"wait", "ok"}, s...))
}
