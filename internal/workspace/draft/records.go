package draft

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/commits"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// version is what is at a path. The zero value is nothing.
type version struct {
	Kind tree.Kind `json:"kind,omitempty"`
	// Mode has only the permissions, so no setuid bit is ever compared or applied.
	Mode uint32 `json:"mode,omitempty"`
	Size int64  `json:"size,omitempty"`
	// Hash is of a file's contents or a link's text.
	Hash string `json:"hash,omitempty"`
}

// versionOf takes a file's hash, or a link's text.
func versionOf(info tree.Info, content string) version {
	switch info.Kind {
	case tree.File:
		return version{tree.File, info.Mode & 0o777, info.Size, content}
	case tree.Link:
		return version{tree.Link, 0, int64(len(content)), fmt.Sprintf("link-%x", sha256.Sum256([]byte(content)))}
	case tree.Folder:
		return version{Kind: tree.Folder, Mode: info.Mode & 0o777}
	case tree.Special:
		return version{Kind: tree.Special}
	}
	return version{}
}

// readVersion hashes name. What vanishes meanwhile is absent.
func readVersion(dir *tree.Dir, name string, info tree.Info) (version, error) {
	var content string
	var err error
	switch info.Kind {
	case tree.Link:
		content, err = dir.Readlink(name)
	case tree.File:
		var file *os.File
		var opened tree.Info
		file, opened, err = dir.File(name)
		if err == nil {
			defer file.Close()
			info = opened
			content, err = tree.Hash(file, info.Size, nil)
		}
	}
	if tree.Gone(err) {
		return version{}, nil
	}
	return versionOf(info, content), err
}

// A record says what the host had at a path when the draft first changed it: the base. A draft has
// changed a path if it differs from the base, and the host has too if it does.
//
// Nothing is recorded at the start of a run, which would take time for each of the host's files.
// Records are made afterwards, for the changed paths. The host's file is then the base, provided that
// its change time is older than the run.
type record struct {
	Path text    `json:"path"`
	Base version `json:"base,omitzero"`
	// Unknown means that the host changed the path during the run, so the base is lost.
	Unknown bool `json:"unknown,omitempty"`
	// Since, if set, stands in place of a base. The path is ignored, so only the start of the run is noted.
	Since int64 `json:"since,omitempty"`
	// Listed means that the draft hides the host's folder here, and that all that was in it has a record.
	Listed bool `json:"listed,omitempty"`
	// Same is the draft's file when it was last found equal to the base. It saves reading it again.
	Same tree.Stamp `json:"same,omitzero"`
}

type records map[string]record

func (d *Draft) readRecords() (records, error) {
	var list []record
	err := readJSON(d.current()+"/records.json", &list)
	all := make(records, len(list))
	for _, r := range list {
		all[string(r.Path)] = r
	}
	return all, err
}

// write puts the records in a folder like current.
func (all records) write(folder string) error {
	list := make([]record, 0, len(all))
	for _, path := range slices.Sorted(maps.Keys(all)) {
		r := all[path]
		r.Path = text(path)
		list = append(list, r)
	}
	return writeJSON(folder+"/records.json", list)
}

// state is the little that each start needs to know of a draft's files.
type state struct {
	// Head is the host's HEAD as the draft sees it, until it moves its own.
	Head commits.Head `json:"head"`
	// Delivered is the commit that the last apply put on the draft's branch.
	Delivered string `json:"delivered,omitempty"`
	// Copied is when the files of a Copy were complete. Older ones are not the agent's.
	Copied int64 `json:"copied,omitempty"`
	// Size is the space of the agent's files at the end of the last run.
	Size int64 `json:"size,omitempty"`
}

func (d *Draft) readState() (s state, err error) {
	err = readJSON(d.current()+"/state.json", &s)
	return s, err
}

func (s state) write(folder string) error { return writeJSON(folder+"/state.json", s) }

// readSince returns the start of the oldest run whose changes may lack records, or 0 if there is none.
// It is a symlink's text, which reaches the disk together with the link.
func readSince(folder string) int64 {
	target, _ := os.Readlink(folder + "/since")
	since, _ := strconv.ParseInt(target, 10, 64)
	return since
}

func writeSince(folder string, since int64) error {
	return os.Symlink(strconv.FormatInt(since, 10), folder+"/since")
}
