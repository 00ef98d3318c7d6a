package limits

import (
	"os"
	"slices"
	"testing"

	"github.com/carrel-sandbox/carrel/internal/workspace/private"
)

func TestTheLargestShareIsTheNewestOfEquals(t *testing.T) {
	for _, c := range []struct {
		use  shares
		want uint64
	}{
		{shares{}, 0},
		{shares{0: 9}, 0},
		{shares{0: 9, 1: 5, 2: 3}, 1},
		{shares{1: 0, 2: 0, 3: 0}, 3},
	} {
		if got := c.use.largest(); got != c.want {
			t.Errorf("%v: got %d, want %d", c.use, got, c.want)
		}
	}
}

// killList is a sandbox that has no processes, and notes which commands it is asked to kill.
type killList []uint64

func (*killList) CommandOf(int) uint64 { return 0 }

func (k *killList) KillCommand(id uint64) error {
	*k = append(*k, id)
	return nil
}

func TestFilesThatStayKillOnlyTheCommandsThatAddToThem(t *testing.T) {
	scratch := private.Folder(t.TempDir())
	if err := os.MkdirAll(scratch.Temporary(), 0o700); err != nil {
		t.Fatal(err)
	}
	var killed killList
	target := Target{Scratch: scratch, Commands: &killed, Killed: func(Violation) {}}
	l, err := Apply([]Limit{{Key: Tmp, Amount: 1 << 20}}, target)
	if err != nil {
		t.Fatal(err)
	}
	// Each command leaves a file of this many KiB.
	for i, size := range []int{512, 2048, 2048, 3072, 512, 1536} {
		command := uint64(i + 1)
		if err := l.Admit(command, 0); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(scratch.Temporary()+"/file", make([]byte, size<<10), 0o600); err != nil {
			t.Fatal(err)
		}
		if violation := l.Ended(command); (violation != nil) != slices.Contains(killed, command) {
			t.Errorf("command %d got %v, and %v were killed", command, violation, killed)
		}
	}
	if want := (killList{2, 4, 6}); !slices.Equal(killed, want) {
		t.Errorf("%v were killed, want %v", killed, want)
	}
}
