package draft

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/patch"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

const usualFolderMode = 0o755

// Change is one changed path, for a report.
type Change struct {
	// Path and OldPath are relative to the folder, and of the agent's choosing.
	Path    string `json:"path"`
	OldPath string `json:"old_path,omitempty"`
	// Status is added, modified, deleted or renamed. Kind is file, link or folder.
	Status string `json:"status"`
	Kind   string `json:"kind"`
	// Mode and OldMode are permissions, in octal.
	Mode    string `json:"mode,omitempty"`
	OldMode string `json:"old_mode,omitempty"`
	Size    int64  `json:"size"`
	Added   int    `json:"added"`
	Removed int    `json:"removed"`
	Binary  bool   `json:"binary"`
	// Protected names are applied only on request. NewExecutable means that the file was not one before.
	Protected     bool `json:"protected"`
	NewExecutable bool `json:"new_executable"`
	// Merged means that the host has changed the file too, in other lines.
	Merged bool `json:"merged"`
	// Conflict says why the change cannot be applied.
	Conflict string `json:"conflict,omitempty"`
}

// before is the version that a change is shown against. That is the host's, so that the patch is what
// apply would do. For a conflict it is the base, if known, so that the patch has only the agent's work.
func (r *Review) before(it *item) patch.Side {
	if it.conflict != "" && it.baseKnown && it.base.Kind == tree.File && it.draft.Kind == tree.File {
		if kept := r.draft.group().kept(it.base); kept != "" {
			return side(it.path, it.base, func() ([]byte, error) { return os.ReadFile(kept) })
		}
	}
	return side(it.path, it.host, func() ([]byte, error) {
		data, err := r.readHosts(it)
		if err != nil {
			return nil, fmt.Errorf("cannot read the host's %s: %w", it.path, err)
		}
		return data, nil
	})
}

// readHosts returns the contents of the host's file, or the text of its link.
func (r *Review) readHosts(it *item) ([]byte, error) {
	if it.host.Kind == tree.Link {
		target, err := r.host.ReadlinkAt(it.path)
		return []byte(target), err
	}
	file, _, err := r.host.FileAt(it.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, patch.MaxSize))
}

func (r *Review) after(it *item) patch.Side {
	return side(it.path, it.result, func() ([]byte, error) {
		if it.result.Kind == tree.Link {
			return []byte(it.target), nil
		}
		return os.ReadFile(r.pathOfCopy(it.content))
	})
}

func side(path string, v version, read func() ([]byte, error)) patch.Side {
	s := patch.Side{Path: path, Mode: patch.Regular, Size: v.Size, Hash: v.Hash, Read: read}
	switch {
	case v.Kind == tree.Link:
		s.Mode = patch.Symlink
	case v.Kind != tree.File:
		return patch.Side{}
	case v.Mode&0o100 != 0:
		s.Mode = patch.Executable
	}
	return s
}

// patchFiles returns the changes that git has words for.
func (r *Review) patchFiles() []patch.File {
	var files []patch.File
	for _, it := range r.items {
		file := patch.File{Old: r.before(it), New: r.after(it)}
		if file.Old.Mode != file.New.Mode || file.Old.Hash != file.New.Hash {
			files = append(files, file)
		}
	}
	return patch.FindRenames(files)
}

// WritePatch writes the changes as a patch. What a patch cannot say, or a reviewer might miss, goes
// before it in comments.
func (r *Review) WritePatch(out io.Writer, style patch.Style) error {
	return patch.Write(out, r.notes(), r.patchFiles(), style)
}

// WriteStat is WritePatch with one line for each file.
func (r *Review) WriteStat(out io.Writer, style patch.Style) error {
	return patch.WriteStat(out, r.notes(), r.patchFiles(), style)
}

// Empty reports whether apply would have nothing to do.
func (r *Review) Empty() bool { return len(r.items) == 0 && r.Commits == nil }

func (r *Review) notes() []string {
	var notes []string
	for _, it := range r.items {
		for _, note := range it.notes() {
			notes = append(notes, patch.Quote(it.path)+": "+note)
		}
	}
	return notes
}

func (it *item) newExecutable() bool {
	executable := func(v version) bool { return v.Kind == tree.File && v.Mode&0o111 != 0 }
	return executable(it.result) && !executable(it.host)
}

func (it *item) notes() []string {
	var notes []string
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	was, is := it.host, it.result
	note(it.conflict != "", "conflict: %s", it.conflict)
	note(it.merged(), "merged with the host's changes")
	note(it.protected && !it.implied, "protected name, applied only with --protected")
	note(it.newExecutable(), "new executable")
	note(is.Kind == tree.Link && leadsOut(it.path, it.target), "symlink that leads out of the folder")
	note(is.Kind == tree.Folder && was.Kind != tree.Folder && !it.implied, "new folder")
	note(was.Kind == tree.Folder && is.Kind != tree.Folder && it.hostNames == 0, "empty folder, deleted")
	note(was.Kind == tree.Special, "replaces a FIFO, a socket or a device")
	size := max(was.Size, is.Size)
	note(size > patch.MaxSize && was.Hash != is.Hash, "too large for a patch (%s)", textutil.Size(size))

	// git knows only whether a file is executable.
	if was.Kind == is.Kind && was.Mode != is.Mode {
		note(is.Kind == tree.Folder || was.Mode^is.Mode != 0o111, "mode changes from %04o to %04o", was.Mode, is.Mode)
	} else if was.Kind != is.Kind && (is.Kind == tree.File || is.Kind == tree.Folder) {
		withoutUmask := is.Mode | 0o020
		note(withoutUmask != 0o775 && (withoutUmask != 0o664 || is.Kind == tree.Folder), "mode %04o", is.Mode)
	}
	return notes
}

func leadsOut(link, target string) bool {
	return path.IsAbs(target) || strings.HasPrefix(path.Join(path.Dir(link), target)+"/", "../")
}

// changes lists the changes. A folder is listed only if its files do not tell what happens to it.
func (r *Review) changes() ([]Change, error) {
	byPath := map[string]patch.File{}
	renamed := map[string]*item{}
	for _, file := range r.patchFiles() {
		byPath[cmp.Or(file.New.Path, file.Old.Path)] = file
		if file.Renamed() {
			renamed[file.Old.Path] = nil
		}
	}
	for _, it := range r.items {
		if _, is := renamed[it.path]; is {
			renamed[it.path] = it
		}
	}
	changes := []Change{}
	for _, it := range r.items {
		file, inPatch := byPath[it.path]
		if !inPatch && len(it.notes()) == 0 || renamed[it.path] != nil && it.result.Kind == tree.Absent {
			continue
		}
		count, err := file.Count()
		if err != nil {
			return nil, err
		}
		c := it.report()
		c.Added, c.Removed, c.Binary = count.Added, count.Removed, count.Binary
		if file.Renamed() {
			old := renamed[file.Old.Path]
			c.Status, c.OldPath, c.OldMode = "renamed", old.path, octal(old.host)
			c.Protected = c.Protected || old.protected
			c.Conflict = cmp.Or(c.Conflict, old.conflict)
		}
		changes = append(changes, c)
	}
	return changes, nil
}

func (it *item) report() Change {
	c := Change{
		Path: it.path, Status: "modified", Kind: string(cmp.Or(it.result.Kind, it.host.Kind)),
		Mode: octal(it.result), OldMode: octal(it.host), Size: it.result.Size,
		Protected: it.protected, NewExecutable: it.newExecutable(),
		Merged: it.merged(), Conflict: it.conflict,
	}
	if it.host.Kind == tree.Absent {
		c.Status = "added"
	} else if it.result.Kind == tree.Absent {
		c.Status = "deleted"
	}
	return c
}

func octal(v version) string {
	if v.Kind != tree.File && v.Kind != tree.Folder {
		return ""
	}
	return fmt.Sprintf("%04o", v.Mode)
}
