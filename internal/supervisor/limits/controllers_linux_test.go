package limits

import (
	"os"
	"testing"
)

// The event of v1 usually comes first, so no run shows whether the polling works.
func TestAKillForMemoryIsSeenInEachVersionsFile(t *testing.T) {
	for by, events := range map[Mechanism]struct{ file, before string }{
		CgroupV1: {"inside/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\n"},
		CgroupV2: {"memory.events", "low 0\nhigh 0\nmax 7\noom 1\n"},
	} {
		var l Limiter
		g := &cgroup{by: by, limited: folder(t.TempDir())}
		if err := g.inside().make(); err != nil {
			t.Fatal(err)
		}
		_ = l.killSandboxOnOOM(g, Limit{Key: Memory}) // a plain folder takes no limit
		for kills, want := range map[string]bool{"0": false, "1": true} {
			text := events.before + "oom_kill " + kills + "\n"
			if err := os.WriteFile(string(g.limited.child(events.file)), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			if violation, _ := l.pollers[0].measure(0); (violation != nil) != want {
				t.Errorf("%s, after %s kills: got %v", by, kills, violation)
			}
		}
	}
}
