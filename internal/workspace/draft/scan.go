package draft

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/commits"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/ignore"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// change is a path at which the draft differs from its base, and from the host.
type change struct {
	path string
	// draft has no hash yet if it is a file: it is hashed when it is copied for review.
	base, host, draft version
	hostInfo          tree.Info
	// hostChanged means that the host differs from the base too, and baseKnown that base can be used.
	hostChanged, baseKnown bool
	// hostNames counts what the host's folder holds, if the change removes it.
	hostNames int
	// implied marks a new folder that is only needed for what is in it.
	implied bool
}

// Skipped is a change that apply never makes.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// findings are the outcome of a scan.
type findings struct {
	// changes have each folder before its contents.
	changes []*change
	skipped []Skipped
	// ignored are the topmost paths that the host's rules ignore.
	ignored []string
}

// scanner walks a draft's files beside the host's. Its cost depends on the draft alone.
type scanner struct {
	findings
	*Draft
	denials     denials
	withIgnored bool
	copied      int64 // as in state
	replaced    map[string][]replacement
	// before and after are the records as they were, and those of the paths that were met.
	before, after records
	// maybeDeleted are new files that began as copies of a file of the host's.
	maybeDeleted []*change
	unreadable   []string
}

// place is one folder during a scan. Either side is nil if it has no folder there.
type place struct {
	path        string
	draft, host *tree.Dir
	// hides means that the host's files here do not show in the draft.
	hides bool
	// listed means that a path without a record was not there when the draft began to hide the folder.
	listed bool
	// since is the start of the run that made the changes without records.
	since int64
	// hostMoved means that the host may have renamed this folder since, which leaves the times in it old.
	// hostEdited means that it has added or removed names.
	hostMoved, hostEdited bool
	// blocked means that the host has changed what is above, in a way that conflicts.
	blocked bool
	// rules is a function because a draft with no changes should not pay for reading them.
	rules func() ignore.Scope
}

// scan needs the folder's lock and the draft's. It stores the records of paths that had none.
func (d *Draft) scan(draft, host *tree.Dir, withIgnored bool) (findings, error) {
	s := scanner{Draft: d, denials: d.denials(), withIgnored: withIgnored, after: records{}}
	state, err := d.readState()
	if err != nil {
		return findings{}, err
	}
	s.copied = state.Copied
	s.before, err = d.readRecords()
	if err != nil {
		return findings{}, err
	}
	s.replaced, err = d.group().replaced()
	if err != nil {
		return findings{}, err
	}
	hostInfo, err := host.Stat(".")
	if err != nil {
		return findings{}, err
	}
	since := cmp.Or(readSince(d.current()), d.Created.UnixNano())
	err = s.folder(place{
		draft: draft, host: host, hides: d.Kind == Copy, listed: d.Kind == Copy,
		since: since, hostEdited: changedSince(hostInfo, since),
		rules: sync.OnceValue(func() ignore.Scope { return ignore.In(d.Folder, commits.GlobalRules(d.Folder)) }),
	})
	if err != nil {
		return findings{}, err
	}
	s.blameHostForDeletions()
	return s.findings, s.saveRecords()
}

// changedSince allows for file systems that keep whole seconds.
func changedSince(info tree.Info, since int64) bool {
	if info.Changed%int64(time.Second) == 0 {
		return info.Changed+int64(time.Second) > since
	}
	return info.Changed > since
}

func (s *scanner) folder(at place) error {
	names, err := at.draft.Names()
	if err == nil && at.hides {
		var hostNames []string
		hostNames, err = at.host.Names()
		names = slices.Compact(slices.Sorted(slices.Values(append(names, hostNames...))))
	}
	if err != nil {
		return fmt.Errorf("cannot list %s: %w", cmp.Or(at.path, "."), err)
	}
	for _, name := range names {
		if err := s.name(at, name); err != nil {
			return err
		}
	}
	return nil
}

// entry is one name during a scan.
type entry struct {
	name, path  string
	draft, host tree.Info
	record      record
	recorded    bool
}

func (s *scanner) name(at place, name string) error {
	e := entry{name: name, path: tree.Join(at.path, name)}
	var draftErr, hostErr error
	e.draft, draftErr = at.draft.Stat(name)
	e.host, hostErr = at.host.Stat(name)
	if err := cmp.Or(draftErr, hostErr); err != nil {
		return fmt.Errorf("cannot look at %s: %w", e.path, err)
	}
	if e.draft.Kind == tree.Absent && !at.hides {
		return nil // the agent has just removed it
	} else if e.draft.Kind == tree.Whiteout {
		e.draft = tree.Info{}
	}
	e.record, e.recorded = s.before[e.path]
	if e.record.Since != 0 {
		at.since = e.record.Since
		at.listed = false
		e.record, e.recorded = record{}, false
	}
	if s.leaveOut(at, e) {
		return nil
	}
	c, err := s.compare(at, &e)
	if errors.Is(err, fs.ErrPermission) {
		s.skipUnreadable(e)
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot read %s: %w", e.path, err)
	}
	s.after[e.path] = e.record
	if e.draft.Kind == tree.Folder || e.host.Kind == tree.Folder && c != nil {
		return s.descend(at, e, c)
	}
	if c != nil {
		s.changes = append(s.changes, c)
	}
	return nil
}

// leaveOut passes over what apply never takes, and what is ignored.
func (s *scanner) leaveOut(at place, e entry) bool {
	var reason string
	isFolder := cmp.Or(e.draft.Kind, e.host.Kind) == tree.Folder
	switch {
	case isGitName(e.name):
		if at.path != "" && e.host.Kind == tree.Absent {
			reason = "nothing of a git folder is copied"
		}
	case s.denials.covers(e.path, e.draft.Kind == tree.Link):
		if written, _ := at.draft.Measure(e.name, s.copied); written.Bytes > 0 {
			reason = "the profile denies this path"
		}
	case !s.withIgnored && at.rules().Ignores(e.name, isFolder):
		s.ignored = append(s.ignored, e.path)
		if !e.recorded && !at.listed {
			s.after[e.path] = record{Since: at.since}
			return true
		}
	case len(s.Folder)+len(e.path)+2 > unix.PathMax:
		reason = "its path is too long for other programs to open"
	case e.draft.Kind == tree.Special:
		reason = "it is a FIFO, a socket or a device"
	case e.draft.Kind == tree.Absent && e.host.Kind == tree.Special:
	default:
		return false
	}
	if reason != "" && e.draft.Kind != tree.Absent {
		s.skipped = append(s.skipped, Skipped{e.path, reason})
	}
	if e.recorded {
		s.after[e.path] = e.record
	}
	return true
}

// skipUnreadable is for a path of the host's that is closed to the user. It cannot be compared.
func (s *scanner) skipUnreadable(e entry) {
	s.skipped = append(s.skipped, Skipped{e.path, "the host's cannot be read"})
	s.unreadable = append(s.unreadable, e.path)
}

// descend scans a folder of the draft's, or one of the host's that it removes. c is the change of the
// folder itself, if any.
func (s *scanner) descend(at place, e entry, c *change) (err error) {
	in := place{path: e.path, since: at.since, listed: at.listed || e.record.Listed}
	if e.draft.Kind == tree.Folder {
		in.draft, err = at.draft.Dir(e.name)
		defer in.draft.Close()
	}
	if e.host.Kind == tree.Folder && err == nil {
		in.host, err = at.host.Dir(e.name)
		defer in.host.Close()
	}
	if err == nil {
		_, err = in.host.Stat(".") // a folder may be readable, and yet not searchable
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		s.skipUnreadable(e)
		return nil
	case tree.Gone(err):
		return nil
	case err != nil:
		return fmt.Errorf("cannot open %s: %w", e.path, err)
	}
	in.hides = at.hides || in.draft == nil || in.draft.Opaque()
	in.hostEdited = in.host == nil && at.hostEdited || in.host != nil && changedSince(e.host, at.since)
	// Adding or removing a name sets both times, and a rename of the folder sets only one.
	in.hostMoved = at.hostMoved || in.host != nil && in.hostEdited && e.host.Changed != e.host.Modified
	in.blocked = at.blocked || c != nil && c.hostChanged
	in.rules = sync.OnceValue(func() ignore.Scope { return at.rules().Enter(e.name, in.host != nil) })

	first := len(s.changes)
	if err := s.folder(in); err != nil {
		return err
	}
	e.record.Listed = in.hides
	s.after[e.path] = e.record
	c = folderChange(e, in, c, len(s.changes) > first)
	if c != nil {
		s.changes = slices.Insert(s.changes, first, c)
	}
	return nil
}

// folderChange settles a folder's own change, now that its contents are known.
func folderChange(e entry, in place, c *change, holdsChanges bool) *change {
	switch {
	case in.draft == nil:
		names, _ := in.host.Names() // it was listed a moment ago, and apply checks that it ends up empty
		c.hostNames = len(names)
	case in.host != nil:
	case holdsChanges && c == nil:
		// The host has removed or replaced the folder, and the draft has changes in it.
		c = &change{path: e.path, draft: versionOf(e.draft, ""), host: version{Kind: e.host.Kind}, hostInfo: e.host}
		c.hostChanged = e.host.Kind != tree.Absent
		c.implied = true
	case holdsChanges:
		c.implied = e.host.Kind == tree.Absent
	case c != nil && e.host.Kind == tree.Absent:
		if names, _ := in.draft.Names(); len(names) > 0 {
			return nil // all that is in it is left out
		}
	}
	return c
}

// saveRecords forgets the paths that the draft no longer has, so that they get a fresh base if it changes
// them again. While it runs, a path may be missing only for a moment.
func (s *scanner) saveRecords() error {
	inUse := s.inUse()
	notScanned := map[string]bool{}
	for _, path := range slices.Concat(s.ignored, s.unreadable) {
		notScanned[path] = true
	}
	for path, r := range s.before {
		if _, met := s.after[path]; !met && (inUse || fsutil.WithinAny(path, notScanned)) {
			s.after[path] = r
		}
	}
	// Only the records that were read from the file have a Path.
	sameButPath := func(a, b record) bool {
		a.Path = b.Path
		return a == b
	}
	if maps.EqualFunc(s.before, s.after, sameButPath) {
		return nil
	}
	return s.after.write(s.current())
}
