package draft

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/commits"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// Review is a draft's changes at one moment. The changed files are copied out of the agent's reach, so
// what is shown, what is hashed and what is applied are the same bytes.
type Review struct {
	// State names exactly these changes.
	State   string
	Skipped []Skipped
	// Ignored is how much the host's git rules leave out.
	Ignored tree.Usage
	// Commits is nil if the draft has made none that the host lacks.
	Commits *Commits

	draft       *Draft
	files, host *tree.Dir
	items       []*item
	scratch     *scratch
	// copies is the scratch folder, open. It holds the files that each item's content and own name.
	copies *tree.Dir
}

// item is a change under review.
type item struct {
	change
	// result is what apply would write: the draft's version, or a merge.
	result version
	// content and own name the result's copy and the draft's. They differ after a merge.
	content, own string
	// target is a link's text.
	target    string
	protected bool
	// conflict says why the change cannot be applied as it is.
	conflict string
}

// merged reports whether the result joins the host's change and the draft's.
func (it *item) merged() bool { return it.hostChanged && it.conflict == "" }

// Review takes the draft's changes as they are now. The draft may be in use. The caller must Close the review.
func (d *Draft) Review(withIgnored bool) (*Review, error) {
	unlock, err := d.lockWithFolder(shared)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return d.review(withIgnored)
}

func (d *Draft) review(withIgnored bool) (_ *Review, err error) {
	r := &Review{draft: d}
	defer func() {
		if err != nil {
			r.Close()
			err = fmt.Errorf("cannot review the draft %s: %w", d.Name, err)
		}
	}()
	r.files, r.host, err = d.open()
	if err != nil {
		return nil, err
	}
	r.scratch, err = newScratch(d.path + "/scratch")
	if err != nil {
		return nil, err
	}
	r.copies, err = tree.OpenOwn(r.scratch.path)
	if err != nil {
		return nil, err
	}
	found, err := d.scan(r.files, r.host, withIgnored)
	if err != nil {
		return nil, err
	}
	state, err := d.readState()
	if err != nil {
		return nil, err
	}
	r.Skipped = found.skipped
	r.measureIgnored(found.ignored, state.Copied)
	r.findCommits(state)
	if err := r.take(found.changes); err != nil {
		return nil, err
	}
	r.State = r.digest()
	return r, nil
}

// open opens the draft's files and the host's folder.
func (d *Draft) open() (files, host *tree.Dir, err error) {
	host, err = tree.OpenHost(d.Folder)
	if err != nil {
		return nil, nil, err
	}
	files, err = tree.OpenOwn(d.files())
	if err != nil {
		host.Close()
		return nil, nil, err
	}
	return files, host, nil
}

// Close removes the copies.
func (r *Review) Close() {
	r.copies.Close()
	r.files.Close()
	r.host.Close()
	if r.scratch != nil {
		r.scratch.remove()
	}
}

func (r *Review) measureIgnored(paths []string, since int64) {
	for _, path := range paths {
		// What cannot be measured is not applied either, so a low figure does no harm.
		_ = r.files.At(path, func(parent *tree.Dir, name string) error {
			usage, err := parent.Measure(name, since)
			r.Ignored.Add(usage)
			return err
		})
	}
}

// take makes an item of each change: it copies the draft's version, merges it, and sees whether it is protected.
func (r *Review) take(changes []*change) error {
	if len(changes) == 0 {
		return nil
	}
	protection, err := r.draft.protection()
	if err != nil {
		return err
	}
	protected := map[string]bool{}
	// Hard links take no space in the draft, but each would be a whole file here and on the host.
	allowed := r.draft.rules.Limit
	for i, c := range changes {
		it := &item{change: *c, own: strconv.Itoa(i)}
		err := r.copy(it, &allowed)
		if tree.Gone(err) {
			continue // the agent has just removed it
		} else if err != nil {
			return fmt.Errorf("cannot copy %s: %w", c.path, err)
		}
		it.result, it.content = it.draft, it.own
		if it.hostChanged {
			r.merge(it)
		}
		isLink := it.draft.Kind == tree.Link || it.host.Kind == tree.Link
		it.protected = protection.covers(it.path, isLink) || r.isHead(it)
		for above := tree.Parent(it.path); above != "" && !it.protected; above = tree.Parent(above) {
			covered, known := protected[above]
			it.protected = covered || !known && protection.covers(above, false)
			if known {
				break
			}
		}
		protected[it.path] = it.protected
		r.items = append(r.items, it)
	}
	return nil
}

// copy reads the draft's version once, and for good. allowed is the space that is left for copies.
func (r *Review) copy(it *item, allowed *int64) error {
	switch it.draft.Kind {
	case tree.Link:
		return r.copyLink(it)
	case tree.File:
		return r.copyFile(it, allowed)
	}
	return nil
}

func (r *Review) copyLink(it *item) error {
	target, err := r.files.ReadlinkAt(it.path)
	if err != nil {
		return err
	}
	it.target = target
	it.draft = versionOf(tree.Info{Kind: tree.Link}, target)
	return nil
}

func (r *Review) copyFile(it *item, allowed *int64) error {
	source, info, err := r.files.FileAt(it.path)
	if err != nil {
		return err
	}
	defer source.Close()
	*allowed -= min(info.Size, info.Space)
	if *allowed < 0 {
		return fmt.Errorf("the changed files hold more than limits.draft, which is %s",
			textutil.Size(r.draft.rules.Limit))
	}
	copied, err := r.copies.Create(it.own)
	if err != nil {
		return err
	}
	hash, err := tree.Hash(source, info.Size, copied)
	it.draft = versionOf(info, hash)
	return errors.Join(err, copied.Close())
}

// merge joins the host's change of a path and the draft's, or else notes the conflict.
func (r *Review) merge(it *item) {
	switch {
	case it.host.Kind == tree.Absent:
		it.conflict = "the host has deleted it"
	case it.baseKnown && it.base.Kind == tree.Absent:
		it.conflict = "the host has made it too"
	case it.draft.Kind == tree.Absent:
		it.conflict = "the draft deletes it, and the host has changed it"
	case !it.baseKnown:
		it.conflict = "the host changed it while the draft was running"
	default:
		if err := r.mergeFiles(it); err != nil {
			it.conflict = "the host has changed it too"
		}
	}
}

var errNoMerge = errors.New("cannot be merged")

func (r *Review) mergeFiles(it *item) error {
	if it.base.Kind != tree.File || it.host.Kind != tree.File || it.draft.Kind != tree.File {
		return errNoMerge
	}
	merged := it.draft
	switch {
	case it.draft.Mode == it.base.Mode:
		merged.Mode = it.host.Mode
	case it.host.Mode != it.base.Mode && it.host.Mode != it.draft.Mode:
		return errNoMerge
	}
	if it.host.Hash == it.base.Hash || it.host.Hash == it.draft.Hash {
		it.result = merged
		return nil
	}
	g := r.draft.group()
	g.keep(it.host, r.host, it.path)
	host, base := g.kept(it.host), g.kept(it.base)
	if host == "" || base == "" || it.draft.Size > maxMerged {
		return errNoMerge
	}
	content := it.own + "-merged"
	file, err := r.copies.Create(content)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := commits.Merge(file, host, base, r.pathOfCopy(it.own)); err != nil {
		return err
	}
	merged.Size, err = file.Seek(0, unix.SEEK_END)
	if err != nil {
		return err
	}
	merged.Hash, err = tree.Hash(file, merged.Size, nil)
	if err != nil {
		return err
	}
	it.result, it.content = merged, content
	return nil
}

// digest leaves the host's side out, so that a reviewed draft keeps its state while others are applied.
func (r *Review) digest() string {
	hash := sha256.New()
	for _, it := range r.items {
		if !it.implied || it.draft.Mode != usualFolderMode {
			_, _ = fmt.Fprintf(hash, "%q %v\n", it.path, it.draft)
		}
	}
	if r.Commits != nil {
		_, _ = fmt.Fprintln(hash, r.Commits.Tip)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

// pathOfCopy takes an item's content or own.
func (r *Review) pathOfCopy(name string) string { return r.scratch.path + "/" + name }
