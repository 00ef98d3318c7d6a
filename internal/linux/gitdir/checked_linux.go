package gitdir

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/writes"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

func changeChecked(c *notify.Call, p place, op writes.Op) error {
	switch op.Kind {
	case writes.Unlink:
		if strings.EqualFold(p.name, "HEAD") {
			return errEssential
		}
		return unlink(p.path, 0)
	case writes.Touch, writes.Access:
		return changeData(c, p.path, op)
	}
	return refuse(p.path, op, errInPlace)
}

// replaceChecked puts a copy of a file in place, if its contents are acceptable. It
// does not rename the file itself, which the command may still have open for writing.
func (b *Broker) replaceChecked(c *notify.Call, from string, to place) error {
	stat, err := lstat(from)
	if err != nil {
		return err
	}
	contents, err := readFile(from, git.MaxIndexSize)
	if err != nil {
		return err
	}
	contents, err = b.accept(to, contents)
	if err != nil {
		return err
	}
	// git compares the index's time with those of the files, to find changes that came too fast for their own.
	times := []unix.Timespec{stat.Atim, stat.Mtim}
	publish := func() error {
		err := writeFile(to.path, contents, stat.Mode&0o666|0o600, times)
		if err != nil {
			return err
		}
		b.refreshIndex(c, to.gitDir)
		return unlink(from, 0)
	}
	if hasMark(stat) {
		return whileMarked(from, publish)
	}
	return publish()
}

// accept returns what the host gets of a checked file.
func (b *Broker) accept(p place, contents []byte) ([]byte, error) {
	switch strings.ToLower(p.name) {
	case "head":
		if !git.IsValidHead(string(contents)) {
			return nil, errEssential
		}
	case "merge_rr":
		// It lists the paths that the host's git rerere would rewrite, and git does not check them.
		return nil, nil
	case "index":
		return b.acceptIndex(p, contents)
	default:
		err := git.CheckSharedIndex(contents, p.name, git.HashSizeOf(p.gitDir))
		if err != nil {
			return nil, refusal(err.Error())
		}
	}
	return contents, nil
}
