package patch

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func textSide(path, text string) Side {
	read := func() ([]byte, error) { return []byte(text), nil }
	return Side{Path: path, Mode: Regular, Size: int64(len(text)), Hash: "of " + text, Read: read}
}

func TestGitAppliesThePatchAndNoTerminalIsHarmed(t *testing.T) {
	pieces := []string{"a\n", "b\n", "c\n", "\n", "d\r\n", "-- e\n", "\\ f\n", "end", "\xe9\n",
		"\x1b[2J\n", "\u202e\n", "\x9b\n", "g\rh\n", "\x00"}
	random := rand.New(rand.NewPCG(3, 4))
	text := func() (text string) {
		kinds := 1 + random.IntN(len(pieces))
		for range random.IntN(1 << random.IntN(10)) {
			text += pieces[random.IntN(kinds)]
		}
		return text
	}
	folder := t.TempDir()
	var files []File
	for i := range 300 {
		name := fmt.Sprint([]string{"plain", "with space", "q\"\\\t\n", "\x1b[é"}[i%4], i)
		file := File{Old: textSide(name, text()), New: textSide(name, text())}
		before, _ := file.Old.Read()
		if err := os.WriteFile(folder+"/"+name, before, 0o644); err != nil {
			t.Fatal(err)
		}
		if file.Old.Hash != file.New.Hash {
			files = append(files, file)
		}
	}
	var piped, shown strings.Builder
	notes := []string{"a note\ndiff --git \x1b"}
	if Write(&piped, notes, files, Style{}) != nil || Write(&shown, notes, files, Style{ForTerminal: true}) != nil {
		t.Fatal("cannot write the patch")
	}
	for _, harm := range []string{"\x1b", "\u202e", "\x9b", "\rh", "\x00"} {
		if strings.Contains(piped.String()+shown.String(), harm) {
			t.Errorf("a patch holds %q", harm)
		}
	}
	apply := exec.Command("git", "apply", "--whitespace=nowarn")
	apply.Dir, apply.Stdin = folder, strings.NewReader(piped.String())
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for _, file := range files {
		want, _ := file.New.Read()
		if got, _ := os.ReadFile(folder + "/" + file.New.Path); string(got) != string(want) {
			t.Errorf("%q is %q, and not %q", file.New.Path, got, want)
		}
	}
}

func TestManyScatteredEditsAreEachShown(t *testing.T) {
	var before, after strings.Builder
	for i := range 10000 {
		fmt.Fprintln(&before, "line", i)
		fmt.Fprintln(&after, "line", i+100000*(i%10/9))
	}
	count, err := File{Old: textSide("f", before.String()), New: textSide("f", after.String())}.Count()
	if err != nil || count != (Count{Added: 1000, Removed: 1000}) {
		t.Errorf("got %+v, %v", count, err)
	}
}
