package patch

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// Count is how much of a file changed.
type Count struct {
	Added, Removed int
	Binary         bool
}

// Count counts the lines that changed.
func (f File) Count() (Count, error) {
	c, err := f.read()
	if err != nil || c.binary {
		return Count{Binary: c.binary}, err
	}
	var count Count
	for _, edit := range edits(split(string(c.before)), split(string(c.after))) {
		count.Removed += edit.End - edit.Start
		count.Added += edit.ReplEnd - edit.ReplStart
	}
	return count, nil
}

// WriteStat is Write with one line for each file, as in `git diff --stat`.
func WriteStat(out io.Writer, notes []string, files []File, style Style) error {
	const maxNameWidth, maxBarWidth = 60, 40
	p := printer{bufio.NewWriter(out), style}
	p.notes(notes)
	names, counts := make([]string, len(files)), make([]Count, len(files))
	var total Count
	var nameWidth, most int
	for i, f := range files {
		names[i] = Quote(cmp.Or(f.New.Path, f.Old.Path))
		if f.Renamed() {
			names[i] = Quote(f.Old.Path) + " => " + names[i]
		}
		var err error
		counts[i], err = f.Count()
		if err != nil {
			return err
		}
		nameWidth = max(nameWidth, min(len(names[i]), maxNameWidth))
		most = max(most, counts[i].Added+counts[i].Removed)
		total.Added += counts[i].Added
		total.Removed += counts[i].Removed
	}
	// It rounds up, so that no change has an empty bar.
	bar := func(color, sign string, lines int) string {
		scale := max(most, maxBarWidth)
		return p.paint(color, strings.Repeat(sign, (lines*maxBarWidth+scale-1)/scale))
	}
	for i, count := range counts {
		change := fmt.Sprintf("%*d %s%s", len(fmt.Sprint(most)), count.Added+count.Removed,
			bar(green, "+", count.Added), bar(red, "-", count.Removed))
		if count.Binary {
			change = fmt.Sprintf("Bin %d -> %d bytes", files[i].Old.Size, files[i].New.Size)
		}
		p.line(plain, " %-*s | %s", nameWidth, names[i], strings.TrimRight(change, " "))
	}
	if len(files) > 0 {
		p.line(plain, " %s changed, %s(+), %s(-)",
			textutil.Count(len(files), "file"), textutil.Count(total.Added, "insertion"),
			textutil.Count(total.Removed, "deletion"))
	}
	return p.out.Flush()
}
