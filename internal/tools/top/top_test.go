package top

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
)

// operator is a view without a terminal, which notes what is allowed.
type operator struct {
	*view
	t       *testing.T
	allowed []string
}

func newOperator(t *testing.T) *operator {
	o := &operator{t: t}
	o.view = newView(Actions{Allow: func(run control.Address, host string, _ bool) ([]string, error) {
		o.allowed = append(o.allowed, run.Name+" "+host)
		return nil, nil
	}})
	return o
}

func (o *operator) asks(name string, hosts ...string) {
	u := control.Update{Agent: control.Agent{Name: name, Run: "run", Answers: true}}
	for _, host := range hosts {
		u.Questions = append(u.Questions, control.Denial{Target: host, Time: time.Now()})
	}
	o.fleet.update(control.Address{Name: name, Run: "run"}, u)
	o.refresh(time.Now())
}

func (o *operator) after(d time.Duration, keys ...string) {
	time.Sleep(d)
	o.refresh(time.Now())
	for _, key := range keys {
		o.press(key, nil)
	}
	synctest.Wait()
}

func (o *operator) hasAllowed(want ...string) {
	o.t.Helper()
	if !slices.Equal(o.allowed, want) {
		o.t.Fatalf("allowed %q, want %q", o.allowed, want)
	}
}

func TestARowThatMovesTakesNoKeyMeantForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOperator(t)
		o.asks("bob", "b1", "b2")
		o.after(0, "a")
		o.hasAllowed()

		// Another question arrives above the selected one.
		o.after(time.Second)
		o.asks("alice", "a1")
		o.after(time.Second, "a")
		o.hasAllowed("bob b1")

		// The key is held down while the next question moves in.
		o.asks("bob", "b2")
		for range 100 {
			o.after(settleTime/10, "a")
		}
		o.hasAllowed("bob b1")

		// The selected question times out just before the key.
		o.asks("alice")
		o.after(2*time.Second, "a")
		o.hasAllowed("bob b1")
		o.after(lingerTime)
		o.after(time.Second, "a")
		o.hasAllowed("bob b1", "bob b2")

		// An agent that the operator has selected stays selected.
		o.asks("bob")
		o.after(0, "G")
		o.asks("alice", "a2")
		o.after(time.Minute, "a")
		o.hasAllowed("bob b1", "bob b2")
		o.after(0, "\t", "a")
		o.hasAllowed("bob b1", "bob b2", "alice a2")
	})
}

func TestAThousandAgentsAndAFloodFitTheScreen(t *testing.T) {
	o := newOperator(t)
	const hostile = "\x1b[2J\r\n\u202e日本語"
	long := strings.Repeat("registry.npmjs.org.", 12) + "evil.test:443"
	for i := range 1000 {
		a := control.Agent{Name: fmt.Sprint("agent", i), Answers: true, Program: hostile, Workdir: hostile}
		a.Running = strings.Repeat(hostile, 9)
		a.MemoryBytes = int64(i) << 30
		u := control.Update{Agent: a, Denials: []control.Denial{{Target: strings.Repeat(hostile, 99)}}}
		o.fleet.update(control.Address{Name: a.Name}, u)
	}
	o.asks("flooder", long, "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15", "16")
	o.asks("quiet", "needed.test:443")
	styles := regexp.MustCompile("\x1b\\[[0-9;]*m")
	for _, key := range []string{"", "\t", keyPageDown, "G"} {
		o.press(key, nil)
		for _, size := range [][2]int{{80, 24}, {60, 16}, {200, 60}, {1, 1}} {
			lines := o.render(size[0], size[1], time.Now())
			text := styles.ReplaceAllString(strings.Join(lines, "\n"), "")
			for line := range strings.SplitSeq(text, "\n") {
				fits, _ := cut([]rune(line), size[0])
				if string(fits) != line || strings.ContainsAny(line, "\x1b\r\u202e") {
					t.Errorf("at %v there is the line %q", size, line)
				}
			}
			isWhole := strings.Contains(text, "needed.test:443") && strings.Contains(text, "evil.test:443") &&
				strings.Count(text, "\n> ") == 1
			if strings.Count(text, "\n") != size[1]-1 || size[0] >= 80 && !isWhole {
				t.Errorf("at %v after %q the screen is:\n%s", size, key, text)
			}
			o.refresh(time.Now())
		}
	}
}

func TestNoPartOfASequenceOrAPasteIsAKey(t *testing.T) {
	var reader keyReader
	var keys []string
	for _, b := range []byte("j\x1b[1;2a\x1bOA" + pasteStart + "asr" + pasteEnd + "\x1bsq") {
		keys = append(keys, reader.split([]byte{b})...)
	}
	if want := []string{"j", "\x1b[1;2a", keyUp, "\x1bs", "q"}; !slices.Equal(keys, want) {
		t.Errorf("got %q, want %q", keys, want)
	}
}
