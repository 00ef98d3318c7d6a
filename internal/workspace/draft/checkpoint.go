package draft

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// clockTick is the most by which the time that the kernel gives a file lags behind the clock.
const clockTick = 20 * time.Millisecond

func (d *Draft) checkpointPath(tag string) string { return d.path + "/checkpoints/" + tag }

// taken returns when the copying of a checkpoint began.
func (d *Draft) taken(tag string) int64 {
	var taken int64
	_ = readJSON(d.checkpointPath(tag)+"/taken.json", &taken) // 0 only costs a full copy
	return taken
}

// checkpoints returns the tags, oldest first.
func (d *Draft) checkpoints() []string {
	entries, _ := os.ReadDir(d.path + "/checkpoints") // the folder is made with the first
	tags := []string{}
	taken := map[string]int64{}
	for _, entry := range entries {
		tags = append(tags, entry.Name())
		taken[entry.Name()] = d.taken(entry.Name())
	}
	slices.SortFunc(tags, func(a, b string) int { return cmp.Compare(taken[a], taken[b]) })
	return tags
}

// Checkpoint saves the draft's files under a new tag. A sandbox that has the draft goes on running.
func (d *Draft) Checkpoint(tag string) error {
	if err := checkWord(tag); err != nil {
		return err
	}
	unlock, err := d.lockWithFolder(shared)
	if err != nil {
		return err
	}
	defer unlock()
	if exists(d.checkpointPath(tag)) {
		return fmt.Errorf("the draft %s has a checkpoint %s already; choose another tag", d.Name, tag)
	}
	var copier tree.Copier
	if tags := d.checkpoints(); len(tags) > 0 {
		latest := tags[len(tags)-1]
		copier.Earlier, _ = tree.OpenOwn(d.checkpointPath(latest) + "/files") // without it, all is copied
		defer copier.Earlier.Close()
		copier.EarlierAt = d.taken(latest) - int64(clockTick)
	}
	return d.build(func(built string) error {
		taken := time.Now().UnixNano()
		if err := d.copyCurrent(built, copier); err != nil {
			return err
		}
		if err := writeJSON(built+"/taken.json", taken); err != nil {
			return err
		}
		if err := os.MkdirAll(d.path+"/checkpoints", 0o700); err != nil {
			return err
		}
		return os.Rename(built, d.checkpointPath(tag))
	})
}

// Rollback returns the draft to a checkpoint. All checkpoints stay. It refuses a draft that is in use,
// whose processes would have files open that no longer exist.
func (d *Draft) Rollback(tag string) error {
	if err := checkWord(tag); err != nil {
		return err
	}
	unlock, err := d.lockWithFolder(shared)
	if err != nil {
		return err
	}
	defer unlock()
	if !exists(d.checkpointPath(tag)) {
		return fmt.Errorf("the draft %s has no checkpoint %s; it has %s",
			d.Name, tag, cmp.Or(strings.Join(d.checkpoints(), ", "), "none"))
	}
	if d.inUse() {
		return d.inUseError()
	}
	now, err := d.readState()
	if err != nil {
		return err
	}
	return d.build(func(built string) error {
		err := d.copyFiles(d.checkpointPath(tag), built, tree.Copier{}, func(s *state) { s.Delivered = now.Delivered })
		if err != nil {
			return err
		}
		return tree.Exchange(built, d.current())
	})
}

// Fork makes a new draft of the same folder, with the same changes and no checkpoints.
func (d *Draft) Fork(name string) (*Draft, error) {
	if err := checkWord(name); err != nil {
		return nil, err
	}
	unlock, err := d.lockWithFolder(shared)
	if err != nil {
		return nil, err
	}
	defer unlock()
	fork := &Draft{Name: name, Folder: d.Folder, Kind: d.Kind, Created: time.Now(), rules: d.rules}
	fork.path = string(d.group()) + "/" + name
	taken := fmt.Errorf("%s has a draft of %s already; discard it, or choose another name", name, d.Folder)
	if exists(fork.path) {
		return nil, taken
	}
	err = fork.create(func(current string) error { return d.copyCurrent(current, tree.Copier{}) })
	if errors.Is(err, fs.ErrExist) {
		return nil, taken
	}
	return fork, err
}

// build has fill make a folder at a temporary path, and move it into place. Whatever is left there is removed.
func (d *Draft) build(fill func(path string) error) error {
	temporary, err := newScratch(string(d.group()) + "/.scratch")
	if err != nil {
		return err
	}
	defer temporary.remove()
	return fill(temporary.path + "/new")
}

// copyCurrent first records what a running sandbox has changed, while the host's files can still tell.
func (d *Draft) copyCurrent(to string, copier tree.Copier) error {
	if _, err := d.record(); err != nil {
		return err
	}
	return d.copyFiles(d.current(), to, copier, func(*state) {})
}

// copyFiles copies a folder like current, with some edit to its state.
func (d *Draft) copyFiles(from, to string, copier tree.Copier, edit func(*state)) error {
	if err := os.MkdirAll(to+"/files", 0o700); err != nil {
		return err
	}
	source, err := tree.OpenOwn(from + "/files")
	if err != nil {
		return err
	}
	defer source.Close()
	if err := copyInto(to+"/files", source, copier); err != nil {
		return err
	}
	// The records are only ever replaced whole, so two folders can share the file.
	if err := os.Link(from+"/records.json", to+"/records.json"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if since := readSince(from); since != 0 {
		if err := writeSince(to, since); err != nil {
			return err
		}
	}
	var s state
	if err := readJSON(from+"/state.json", &s); err != nil {
		return err
	}
	if d.Kind == Copy {
		s.Copied = time.Now().UnixNano()
	}
	edit(&s)
	return s.write(to)
}

func copyInto(path string, source *tree.Dir, copier tree.Copier) error {
	target, err := tree.OpenOwn(path)
	if err != nil {
		return err
	}
	defer target.Close()
	return copier.Copy(source, target)
}
