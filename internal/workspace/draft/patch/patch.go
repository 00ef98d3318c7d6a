// Package patch shows changed files in git's format, for a person or for `git apply`.
//
// The files are an agent's, so nothing that is written can move a terminal's cursor or reorder its text.
package patch

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
)

// Bounds on one file. A larger one than maxText counts as binary. A larger one than MaxSize is only named.
const (
	maxText = 16 << 20
	MaxSize = 128 << 20
)

// The modes that git knows.
const (
	Regular    = 0o100644
	Executable = 0o100755
	Symlink    = 0o120000
)

// Side is a file before or after its change. The zero value is no file.
type Side struct {
	Path string
	Mode uint32
	Size int64
	// Hash is equal for equal contents.
	Hash string
	Read func() ([]byte, error)
}

// File is one change.
type File struct {
	Old, New Side
	// similarity is set for a rename, in percent.
	similarity int
}

// Renamed reports whether the file has moved.
func (f File) Renamed() bool { return f.similarity > 0 }

// Style says who reads a patch.
type Style struct {
	// ForTerminal leaves the contents of binary files out, and shows control characters as escapes.
	ForTerminal bool
	Color       bool
}

// The colours, as git has them.
const (
	plain, bold, red, green, yellow, cyan = "", "1", "31", "32", "33", "36"
)

type printer struct {
	out *bufio.Writer
	Style
}

func (p printer) paint(color, text string) string {
	if !p.Color || color == plain || text == "" {
		return text
	}
	return "\x1b[" + color + "m" + text + "\x1b[m"
}

// line leaves a failure for Flush to report.
func (p printer) line(color, format string, args ...any) {
	_, _ = p.out.WriteString(p.paint(color, fmt.Sprintf(format, args...)) + "\n")
}

// Write writes notes as comments, which `git apply` passes over, and then the files.
func Write(out io.Writer, notes []string, files []File, style Style) error {
	p := printer{bufio.NewWriter(out), style}
	p.notes(notes)
	for _, file := range files {
		parts := []File{file}
		if file.Old.Mode != 0 && file.New.Mode != 0 && (file.Old.Mode == Symlink) != (file.New.Mode == Symlink) {
			parts = []File{{Old: file.Old}, {New: file.New}}
		}
		for _, part := range parts {
			if err := p.file(part); err != nil {
				return err
			}
		}
	}
	return p.out.Flush()
}

func (p printer) notes(notes []string) {
	for _, note := range notes {
		p.line(yellow, "# %s", escape(note))
	}
}

// contents are the two sides of a File, read.
type contents struct {
	before, after []byte
	// tooLarge means that they were not read.
	tooLarge, binary bool
}

func (f File) read() (c contents, err error) {
	size := max(f.Old.Size, f.New.Size)
	if f.Old.Hash == f.New.Hash {
		return c, nil
	} else if size > MaxSize {
		return contents{tooLarge: true, binary: true}, nil
	}
	if f.Old.Mode != 0 {
		c.before, err = f.Old.Read()
	}
	if f.New.Mode != 0 && err == nil {
		c.after, err = f.New.Read()
	}
	c.binary = size > maxText || IsBinary(c.before) || IsBinary(c.after)
	return c, err
}

// SniffSize is how much of a file IsBinary looks at.
const SniffSize = 8000

// IsBinary goes by git's rule: there is a NUL in the first SniffSize bytes.
func IsBinary(data []byte) bool { return bytes.IndexByte(data[:min(len(data), SniffSize)], 0) >= 0 }

func (p printer) file(f File) error {
	c, err := f.read()
	if err != nil {
		return err
	}
	var lines []string
	if !c.binary {
		lines = hunks(string(c.before), string(c.after))
	}
	if !p.ForTerminal && !allHarmless(lines) {
		// A pipe may end at a terminal too. So the person gets escapes, and git gets the exact bytes.
		p.line(plain, "# %s has control characters, so its patch is binary. As text:",
			Quote(cmp.Or(f.New.Path, f.Old.Path)))
		p.notes(lines)
		c.binary = true
	}
	p.header(f)
	before, after := label("a/", f.Old), label("b/", f.New)
	switch {
	case c.tooLarge || c.binary && p.ForTerminal:
		p.line(plain, "Binary files %s and %s differ", before, after)
	case c.binary:
		p.binary(f, c)
	case len(lines) > 0:
		p.line(bold, "--- %s", endName(before))
		p.line(bold, "+++ %s", endName(after))
		for _, line := range lines {
			p.hunkLine(line)
		}
	}
	return nil
}

func (p printer) header(f File) {
	p.line(bold, "diff --git %s %s",
		Quote("a/"+cmp.Or(f.Old.Path, f.New.Path)), Quote("b/"+cmp.Or(f.New.Path, f.Old.Path)))
	switch {
	case f.Old.Mode == 0:
		p.line(bold, "new file mode %o", f.New.Mode)
	case f.New.Mode == 0:
		p.line(bold, "deleted file mode %o", f.Old.Mode)
	case f.Old.Mode != f.New.Mode:
		p.line(bold, "old mode %o", f.Old.Mode)
		p.line(bold, "new mode %o", f.New.Mode)
	}
	if f.Renamed() {
		p.line(bold, "similarity index %d%%", f.similarity)
		p.line(bold, "rename from %s", Quote(f.Old.Path))
		p.line(bold, "rename to %s", Quote(f.New.Path))
	}
}

func (p printer) hunkLine(line string) {
	if p.ForTerminal {
		line = escape(line)
	}
	color := plain
	switch line[0] {
	case '-':
		color = red
	case '+':
		color = green
	case '@':
		color = cyan
	}
	p.line(color, "%s", line)
}

func label(prefix string, side Side) string {
	if side.Mode == 0 {
		return "/dev/null"
	}
	return Quote(prefix + side.Path)
}

// endName marks where a name with a space ends, as git does.
func endName(label string) string {
	if strings.Contains(label, " ") {
		return label + "\t"
	}
	return label
}
