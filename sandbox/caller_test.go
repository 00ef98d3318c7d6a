package sandbox_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

func TestOneProcessServesManyCallers(t *testing.T) {
	t.Setenv("WHO", "the process")
	t.Setenv("OURS", "the process")
	shared, err := profiles.Loader{}.Parse([]byte(`{"filesystem": {"write": ["."]}, "env": {"pass": ["WHO", "OURS"]}}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, who := range []string{"alice", "bob"} {
		cmd := sandbox.Command(shared, "sh", "-c", `echo "$WHO$OURS$TOKEN" > who`)
		cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=/usr/bin:/bin", "WHO=" + who, "TOKEN=not passed"}
		cmd.Dir = t.TempDir()
		if result, err := cmd.Run(t.Context()); err != nil || result.ExitCode != 0 {
			t.Fatalf("got %+v, %v", result, err)
		}
		if got, err := os.ReadFile(filepath.Join(cmd.Dir, "who")); string(got) != who+"\n" {
			t.Errorf("%s's command wrote %q, %v", who, got, err)
		}
	}
}
