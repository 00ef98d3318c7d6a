package sdk

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func absolute(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

type reply struct{ To, Answer, Error string }

// converse starts examples/conversations, and returns how to send it a message.
func converse(t *testing.T, args ...string) func(line string) reply {
	t.Helper()
	cmd := exec.Command("python3", append([]string{"../examples/conversations/conversations.py"}, args...)...)
	cmd.Env = append(os.Environ(), "PYTHONPATH=python")
	cmd.Stderr = os.Stderr
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		input.Close()
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
	})
	replies := json.NewDecoder(bufio.NewReader(output))
	return func(line string) (r reply) {
		t.Helper()
		fmt.Fprintln(input, line)
		if err := replies.Decode(&r); err != nil {
			t.Fatal(err)
		}
		return r
	}
}

func areApart(t *testing.T, say func(string) reply) {
	t.Helper()
	say("alice echo hers >notes; A=1")
	say("bob echo his >notes")
	for name, want := range map[string]string{"alice": "hers\n1\n", "bob": "his\n\n"} {
		if got := say(name + " cat notes; echo $A"); got != (reply{To: name, Answer: want}) {
			t.Errorf("%s got %+v", name, got)
		}
	}
}

func TestEachConversationHasASandbox(t *testing.T) {
	t.Parallel()
	say := converse(t, "-p", "../examples/conversations/conversation.yaml")
	areApart(t, say)
	if got := say("../bob cat notes"); !strings.Contains(got.Error, "plain word") {
		t.Errorf("a bad name got %+v", got)
	}
}

func TestConversationsOutliveAWorker(t *testing.T) {
	t.Parallel()
	// A worker writes its pid to a file, and does not come back while that file is there.
	pids := t.TempDir()
	worker := func(name string) string {
		return fmt.Sprintf(`sh -Cec 'echo $$ >%s/%s; exec "$CARREL_BINARY" serve'`, pids, name)
	}
	say := converse(t, "-p", "../examples/conversations/conversation.yaml", worker("first"), worker("second"))
	areApart(t, say)
	run(t, pids, "sh", "-c", "kill -9 $(cat first)")
	if got := say("alice cat notes"); !strings.Contains(got.Error, "exited with status -9") {
		t.Errorf("on the lost worker, alice got %+v", got)
	}
	if got := say("alice ls; echo afresh"); got.Answer != "afresh\n" {
		t.Errorf("afterwards, alice got %+v", got)
	}
	if got := say("bob cat notes"); got.Answer != "his\n" {
		t.Errorf("bob got %+v", got)
	}
}

func TestTheBestOfThreeIsApplied(t *testing.T) {
	t.Parallel()
	compileTypeScript(t)
	top := t.TempDir()
	run(t, top, "sh", "-ec", `sdk=node_modules/@carrel-sandbox/carrel; mkdir -p $sdk work state; echo 0 >work/answer
		cp "$1/package.json" $sdk; cp -R "$1/build/src" $sdk/dist; cp "$1/../../examples/best-of-three/main.mjs" .`,
		"sh", absolute(t, "typescript"))
	const attempt = `case $ATTEMPT in 1) echo 41 >answer;; 2) cp hint answer; seq 5 >extra;; 3) cp hint answer;; esac`
	got := run(t, top+"/work", "env", "XDG_STATE_HOME="+top+"/state", "sh", "-ec",
		`node ../main.mjs "$@"; ls; cat answer; "$CARREL_BINARY" drafts --json`,
		"sh", "echo 42 >hint", attempt, "grep -qx 42 answer")
	const want = "attempt 1 fails, and changes 3 lines\nattempt 2 passes, and changes 8 lines\n" +
		"attempt 3 passes, and changes 3 lines\napplied attempt 3\nanswer\nhint\n42\n[]\n"
	if got != want {
		t.Errorf("it printed\n%s", got)
	}
}
