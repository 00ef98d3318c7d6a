package sbpl

import "path"

// A denial names the very operations that a grant does, since a wildcard would
// not take back what was allowed by name.
const (
	lookUp  operations = "file-read-metadata file-test-existence"
	listing operations = "file-read* file-test-existence"
	// Running, mapping or cloning a file shows its contents, and each is checked apart from reading.
	reading = listing + " file-map-executable process-exec* file-clone"
	// A hard link would give a read-only file a writable name.
	writing   operations = "file-write* file-link"
	replacing operations = "file-write-unlink file-write-create"
)

// files writes a rule wherever access changes. A folder comes before its
// contents, so the last rule to match is the deepest.
func (w *writer) files(t *tree) {
	for _, p := range t.boundaries() {
		outer, here := t.accessAt(path.Dir(p)), t.accessAt(p)
		w.change(reading, p, outer >= readable, here >= readable)
		w.change(writing, p, outer == writable, here == writable)
	}
	// dyld opens the root folder before any program starts.
	w.allow(listing, w.literal("/"))
	for _, p := range t.passages() {
		w.allow(lookUp, w.literal(p))
	}
	for _, p := range t.fixtures() {
		w.deny(replacing, w.literal(p))
	}
	// A folder is cloned in one call, with whatever is hidden in it.
	w.deny("file-clone", "(vnode-type DIRECTORY)")
}

func (w *writer) change(what operations, p string, outside, inside bool) {
	switch {
	case inside && !outside:
		w.allow(what, w.subpath(p))
	case outside && !inside:
		w.deny(what, w.subpath(p))
	}
}
