package draft

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/commits"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// The mask is an overlay's middle layer, between the host's folder and the draft's files.
//
// Its whiteouts hide the denied paths. They go by name, so unlike a mount they stay when the host saves
// a new file over the old. It also has a copy of HEAD and of the branch: otherwise a commit or a checkout
// on the host would move the draft's HEAD and leave its index behind, and its next commit would undo the host's.
// If it hides any of the host's files, it has a copy of the index too; see skipHidden.

// maskEntry is a folder, a whiteout or a file of the mask.
type maskEntry struct {
	Path text      `json:"path"`
	Kind tree.Kind `json:"kind"`
	Mode uint32    `json:"mode,omitempty"`
	Text text      `json:"text,omitempty"`
	// Index is set for a copy of the host's index, in which the hidden paths are marked.
	Index tree.Stamp `json:"index,omitzero"`
}

// maskBuilder lists a mask's entries, each after the folders that lead to it.
type maskBuilder struct {
	host    *tree.Dir
	entries []maskEntry
	kinds   map[string]tree.Kind
}

// add gives the folders on the way the modes of the host's, which they stand in front of. Where the
// host has no such folder, a whiteout hides that name, since an empty folder would show.
func (b *maskBuilder) add(path string, kind tree.Kind, content string) {
	for i, char := range path {
		if char != '/' || b.kinds[path[:i]] == tree.Folder {
			continue
		}
		info, err := b.host.StatPath(path[:i])
		switch {
		case b.kinds[path[:i]] != tree.Absent:
			return
		case info.Kind == tree.Folder:
			b.put(maskEntry{Path: text(path[:i]), Kind: tree.Folder, Mode: info.Mode})
		case kind == tree.File:
			b.put(maskEntry{Path: text(path[:i]), Kind: tree.Folder, Mode: usualFolderMode})
		case info.Kind == tree.Absent || err != nil:
			b.put(maskEntry{Path: text(path[:i]), Kind: tree.Whiteout})
			return
		default:
			return // nothing can be beneath a file
		}
	}
	if b.kinds[path] == tree.Absent {
		b.put(maskEntry{Path: text(path), Kind: kind, Text: text(content)})
	}
}

func (b *maskBuilder) put(entry maskEntry) {
	b.kinds[string(entry.Path)] = entry.Kind
	b.entries = append(b.entries, entry)
}

// maskListing is the file that lists the mask's entries. It exists only while the mask is complete.
func (d *Draft) maskListing() string { return d.path + "/mask.json" }

// prepareOverlay makes the mask, unless the last run's will do, and clears the work folder.
func (d *Draft) prepareOverlay(host *tree.Dir, head commits.Head) error {
	b := maskBuilder{host: host, kinds: map[string]tree.Kind{}}
	for _, path := range d.rules.Hidden {
		b.add(string(path), tree.Whiteout, "")
	}
	if head.Ref != "" {
		b.add(".git/HEAD", tree.File, "ref: "+head.Ref+"\n")
	}
	if head.Ref != "" && head.Commit != "" {
		b.add(".git/"+head.Ref, tree.File, head.Commit+"\n")
	} else if head.Commit != "" {
		b.add(".git/HEAD", tree.File, head.Commit+"\n")
	}
	if index, _ := host.StatPath(indexPath); index.Kind == tree.File && d.hidesAnyOf(host) {
		b.add(indexPath, tree.File, "")
		if last := &b.entries[len(b.entries)-1]; last.Path == indexPath && last.Kind == tree.File {
			last.Index = index.Stamp
		}
	}
	wanted, err := json.Marshal(b.entries)
	if err != nil {
		return err
	}
	mask, listing := d.path+"/"+MaskPath, d.maskListing()
	if made, _ := os.ReadFile(listing); !bytes.Equal(made, wanted) {
		if err := tree.Remove(listing); err != nil {
			return err
		}
		if err := tree.Remove(mask); err != nil {
			return err
		}
		if err := d.makeMask(mask, b.entries, host); err != nil {
			return err
		}
		if err := os.WriteFile(listing, wanted, 0o600); err != nil {
			return err
		}
	}
	if err := os.Mkdir(d.path+"/"+WorkPath, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.clearWork()
}

// clearWork removes what the kernel leaves in the work folder: a volatile mount's mark, which would
// make it refuse the next, in a folder of mode 0, at which the user's own tools would stumble.
func (d *Draft) clearWork() error { return tree.Remove(d.path + "/" + WorkPath + "/work") }

func (d *Draft) makeMask(path string, entries []maskEntry, host *tree.Dir) error {
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	mask, err := tree.OpenOwn(path)
	if err != nil {
		return err
	}
	defer mask.Close()
	for _, entry := range entries {
		err := mask.At(string(entry.Path), entry.make)
		if err == nil && entry.Index != (tree.Stamp{}) {
			err = d.skipHidden(host, mask)
		}
		if err != nil {
			return &fs.PathError{Op: "hide", Path: string(entry.Path), Err: err}
		}
	}
	return nil
}

func (e maskEntry) make(parent *tree.Dir, name string) error {
	switch e.Kind {
	case tree.Whiteout:
		return parent.MakeWhiteout(name)
	case tree.Folder:
		if err := unix.Mkdirat(parent.FD(), name, 0o700); err != nil {
			return err
		}
		return parent.Chmod(name, e.Mode|0o700)
	}
	file, err := parent.Create(name)
	if err != nil {
		return err
	}
	_, err = file.WriteString(string(e.Text))
	return errors.Join(err, file.Chmod(0o644), file.Close())
}
