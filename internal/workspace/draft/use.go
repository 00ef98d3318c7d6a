package draft

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/commits"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// Request is what a run needs of a draft.
type Request struct {
	Store Store
	Name  string
	// Folder is canonical.
	Folder string
	Kind   Kind
	// Hidden and ReadOnly are the denied paths, relative to Folder. Globs are the denials' absolute patterns.
	Hidden, ReadOnly, Globs []string
	// Limit bounds the space of the agent's files, in bytes.
	Limit int64
}

func (r Request) rules() rules {
	sorted := func(paths []string) (texts []text) {
		for _, path := range slices.Sorted(slices.Values(paths)) {
			texts = append(texts, text(path))
		}
		return texts
	}
	return rules{sorted(r.Hidden), sorted(r.ReadOnly), sorted(r.Globs), r.Limit}
}

// KindError means that a draft cannot be of the kind that was asked for. Another backend may do.
type KindError struct {
	Cause  error
	Remedy string
}

func (e KindError) Error() string { return e.Cause.Error() + "; " + e.Remedy }

// Use is a run's hold on a draft. No other run can have the draft until it ends.
type Use struct {
	// Warning is what the user should know before the run, if anything.
	Warning string

	draft   *Draft
	release func()
	// fresh means that this use made the draft.
	fresh bool
	limit int64
	// start is the draft's state when the run began.
	start state
	// stopPolling is set while the size is polled.
	stopPolling func()
}

// Take gives a run its draft, and makes that if need be. The caller must Close or Abandon it.
func Take(request Request) (*Use, error) {
	s := request.Store
	host, err := tree.OpenHost(request.Folder)
	if err != nil {
		return nil, err
	}
	defer host.Close()
	path := s.Path(request.Name, request.Folder)
	u := &Use{limit: request.Limit}
	if !exists(path) {
		err := createFor(request, host)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("cannot make a draft of %s in %s: %w", request.Folder, s, err)
		}
		u.fresh = err == nil
	}
	// A crash just after the draft was made can lose this file's text.
	if info, err := os.Stat(path + "/draft.json"); err == nil && info.Size() == 0 {
		if err := request.draft(info.ModTime()).describe(path); err != nil {
			return nil, err
		}
	}
	u.draft, err = load(path)
	if err != nil {
		return nil, err
	}
	if err := u.begin(request, host); err != nil {
		if u.release != nil {
			u.Abandon()
		}
		return nil, err
	}
	return u, nil
}

func (r Request) draft(created time.Time) *Draft {
	return &Draft{
		Name: r.Name, Folder: r.Folder, Kind: r.Kind, Created: created,
		path: r.Store.Path(r.Name, r.Folder), rules: r.rules(),
	}
}

func createFor(request Request, host *tree.Dir) error {
	d := request.draft(time.Now())
	isFirst := request.Store.IsEmpty()
	if err := request.Store.checkUnreached(isFirst); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(d.path), 0o700); err != nil {
		return err
	}
	if err := d.fillFrom(host); err != nil {
		return err
	}
	// Again, since a sandbox that began meanwhile has found the store empty.
	if err := request.Store.checkUnreached(isFirst); err != nil {
		return errors.Join(err, d.Discard())
	}
	return nil
}

func (d *Draft) fillFrom(host *tree.Dir) error {
	return d.create(func(current string) error {
		if d.Kind == Overlay {
			return startOverlay(current, host)
		}
		// A copy taken in the middle of an apply would have half of it.
		unlock, err := d.group().lock(shared)
		if err != nil {
			return err
		}
		defer unlock()
		return d.startCopy(current, host)
	})
}

func (u *Use) begin(request Request, host *tree.Dir) error {
	d := u.draft
	unlock, err := d.lockWithFolder(shared)
	if err != nil {
		return err
	}
	defer unlock()
	if d.inUse() {
		return fmt.Errorf("%w, or give this run another --name", d.inUseError())
	}
	if d.Kind != request.Kind {
		cause := fmt.Errorf("the draft %s was made as %s, and this backend needs %s",
			d.Name, d.Kind.phrase(), request.Kind.phrase())
		return KindError{cause, "use the backend that made it, or apply and discard it"}
	}
	if readSince(d.current()) != 0 {
		// The last run was killed, perhaps with the machine, which may have lost part of the mask.
		if d.lastHolder().wasBeforeReboot() {
			u.Warning = fmt.Sprintf("the machine went down while the draft %s was in use, so the files that it "+
				"wrote last may be empty or cut short; check them with `carrel diff %[1]s`", d.Name)
		}
		if _, err := d.settle(); err != nil {
			return err
		}
		os.Remove(d.maskListing())
	}
	files, err := tree.OpenOwn(d.files())
	if err != nil {
		return err
	}
	defer files.Close()
	if err := d.adopt(request.rules(), files); err != nil {
		return err
	}
	state, err := d.readState()
	if err != nil {
		return err
	}
	if state.Size > u.limit {
		return fmt.Errorf("the draft %s holds %s, and limits.draft is %s; "+
			"raise the limit, or roll the draft back or discard it",
			d.Name, textutil.Size(state.Size), textutil.Size(u.limit))
	}
	u.start = state
	if d.Kind == Overlay {
		err := d.followHead(&state, files, host)
		if err == nil {
			err = d.prepareOverlay(host, state.Head)
		}
		if err != nil {
			return fmt.Errorf("cannot prepare the draft %s: %w", d.Name, err)
		}
	}
	if index, _ := files.StatPath(indexPath); index.Kind == tree.File && d.hidesAnyOf(host) {
		if err := d.skipHidden(files, files); err != nil {
			return fmt.Errorf("cannot prepare the index of the draft %s: %w", d.Name, err)
		}
	}
	u.release, err = lockPath(d.path+"/in-use", ifFree)
	if err != nil {
		return err
	}
	return writeSince(d.current(), time.Now().UnixNano())
}

func (k Kind) phrase() string {
	if k == Overlay {
		return "an overlay"
	}
	return "a copy"
}

// adopt stores a run's rules. No whiteout can hide what the draft itself holds.
func (d *Draft) adopt(wanted rules, files *tree.Dir) error {
	if wanted.equal(d.rules) {
		return nil
	}
	for _, path := range wanted.Hidden {
		info, _ := files.StatPath(string(path))
		if info.Kind != tree.Absent && info.Kind != tree.Whiteout && !slices.Contains(d.rules.Hidden, path) {
			return fmt.Errorf("%s/%s is denied now, but the draft %s has a copy of it; "+
				"delete that in a run without the denial, or discard the draft",
				d.Folder, path, d.Name)
		}
	}
	d.rules = wanted
	return d.describe(d.path)
}

// followHead lets a draft start from the host's latest HEAD, for as long as it has no index or HEAD of its own.
func (d *Draft) followHead(s *state, files, host *tree.Dir) error {
	index, _ := files.StatPath(indexPath)
	if index.Kind != tree.Absent || commits.ReadHead(files, s.Head) != s.Head {
		return nil
	}
	head := commits.ReadHead(host, commits.Head{})
	if head == s.Head {
		return nil
	}
	s.Head = head
	return s.write(d.current())
}

// Summary is what a draft holds at the end of a run.
type Summary struct {
	Name, Folder string
	// Changes counts the paths that diff would show.
	Changes int
	// Committed means that its HEAD has moved.
	Committed bool
}

// record notes the bases of the paths that have changed. It needs the folder's lock and the draft's.
func (d *Draft) record() (Summary, error) {
	summary := Summary{Name: d.Name, Folder: d.Folder}
	files, host, err := d.open()
	if err != nil {
		return summary, err
	}
	defer files.Close()
	defer host.Close()
	found, err := d.scan(files, host, false)
	if err != nil {
		return summary, err
	}
	for _, c := range found.changes {
		if c.visible() {
			summary.Changes++
		}
	}
	state, err := d.readState()
	summary.Committed = ownCommit(files, state) != ""
	return summary, err
}

// settle is record for a draft whose run is over. It also notes the size, for the next start.
func (d *Draft) settle() (Summary, error) {
	state, err := d.readState()
	if err != nil {
		return Summary{}, err
	}
	if size := d.size(state.Copied); size != state.Size {
		state.Size = size
		if err := state.write(d.current()); err != nil {
			return Summary{}, err
		}
	}
	summary, err := d.record()
	if err != nil {
		return summary, fmt.Errorf("cannot compare the draft %s with %s: %w", d.Name, d.Folder, err)
	}
	return summary, unix.Unlink(d.current() + "/since")
}

// Close ends the use, once no process can write the draft any more.
func (u *Use) Close() (Summary, error) {
	if u.stopPolling != nil {
		u.stopPolling()
	}
	os.Remove(u.draft.holderPath())
	unlock, err := u.draft.lockWithFolder(shared)
	u.release()
	if err != nil {
		return Summary{}, err
	}
	defer unlock()
	_ = u.draft.clearWork() // the next start tries again
	return u.draft.settle()
}

// Abandon is Close for a run whose command never started. It leaves no new draft behind.
func (u *Use) Abandon() {
	if summary, err := u.Close(); err == nil && u.fresh && summary.Changes == 0 {
		_ = u.draft.Discard() // an empty draft does no harm
	}
}

// Files returns the path of the draft's own files.
func (u *Use) Files() string { return u.draft.files() }
