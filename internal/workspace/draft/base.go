package draft

import (
	"slices"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// compare brings an entry's record up to date, and returns its change, or nil if it has none.
func (s *scanner) compare(at place, e *entry) (*change, error) {
	if e.draft.Kind == tree.File && e.record.Same == e.draft.Stamp {
		return nil, nil
	}
	if !e.recorded && at.listed && e.draft.Kind == tree.Absent {
		return nil, nil // the host has added it, and the draft never saw it
	}
	host, err := readVersion(at.host, e.name, e.host)
	if err != nil {
		return nil, err
	}
	if !e.recorded {
		e.record = s.findBase(at, *e, host)
	}
	if host.Kind == tree.Folder && e.draft.Kind == tree.Folder && e.record.Base.Kind != tree.Folder {
		e.record = record{Base: host, Listed: e.record.Listed} // two folders never conflict
	}
	base := e.record.Base

	// Only a file that could be equal to one of the two is worth hashing now.
	draft := versionOf(e.draft, "")
	if draft.Kind == tree.Link || draft.Kind == tree.File && (sameButHash(draft, base) || sameButHash(draft, host)) {
		draft, err = readVersion(at.draft, e.name, e.draft)
		if err != nil {
			return nil, err
		}
		if draft.Kind != e.draft.Kind {
			return nil, nil // the agent is replacing it just now
		}
	}
	if draft == host || draft == base && !e.record.Unknown {
		e.record = record{Base: draft, Listed: e.record.Listed}
		if s.Kind == Copy && draft.Kind == tree.File {
			e.record.Same = e.draft.Stamp
		}
		return nil, nil
	}
	c := &change{path: e.path, base: base, host: host, draft: draft, hostInfo: e.host, baseKnown: !e.record.Unknown}
	// A folder's mode is not worth a conflict, and its contents answer for themselves.
	stillFolder := host.Kind == tree.Folder && base.Kind == tree.Folder
	c.hostChanged = at.blocked || (e.record.Unknown || host != base) && !stillFolder
	if !c.hostChanged && draft.Kind == tree.File {
		s.group().keep(host, at.host, e.name)
	}
	looksNew := !e.recorded && !at.listed && host.Kind == tree.Absent && draft.Kind == tree.File
	if looksNew && at.hostEdited && at.draft.CopiedUp(e.name) {
		s.maybeDeleted = append(s.maybeDeleted, c)
	}
	return c, nil
}

func sameButHash(a, b version) bool {
	a.Hash = b.Hash
	return a == b
}

// findBase works out what the host had at a path when the run began.
func (s *scanner) findBase(at place, e entry, host version) record {
	if at.listed {
		return record{}
	}
	for _, r := range s.replaced[e.path] {
		if r.Until < at.since {
			continue
		}
		// A deletion proves that the draft saw something, which then came later.
		sawLater := r.Version.Kind == tree.Absent && e.draft.Kind == tree.Absent
		if sawLater || r.From > at.since && r.Version.Kind != tree.Folder {
			return record{Unknown: true}
		}
		return record{Base: r.Version}
	}
	switch host.Kind {
	case tree.Folder:
		return record{Base: host}
	case tree.Absent:
		// The host may have deleted a file that the draft has changed. git's index tells, if it had the file.
		return record{Unknown: e.draft.Kind == tree.File && at.hostEdited && at.rules().Tracks(e.name)}
	}
	if at.hostMoved || changedSince(e.host, at.since) {
		return record{Unknown: true}
	}
	// It is looked at again because the host may have saved it while it was hashed.
	if now, err := at.host.Stat(e.name); err != nil || now.Stamp != e.host.Stamp {
		return record{Unknown: true}
	}
	return record{Base: host}
}

// blameHostForDeletions deals with files that were copied up from a file that the host does not have.
// Either the agent renamed that, and then the draft also deletes a file, or the host has deleted it.
func (s *scanner) blameHostForDeletions() {
	removesFile := func(c *change) bool { return c.host.Kind == tree.File && c.draft.Kind != tree.File }
	if len(s.maybeDeleted) == 0 || slices.ContainsFunc(s.changes, removesFile) {
		return
	}
	for _, c := range s.maybeDeleted {
		c.hostChanged = true
		c.baseKnown = false
		s.after[c.path] = record{Unknown: true}
	}
}
