package patch

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

const contextLines = 3

// edits compares lines. lcs gives up after 100 differences and replaces the rest whole, so that is
// compared again, for as long as it helps, and at most maxSearches times.
func edits(before, after []string) []lcs.Diff {
	const maxSearches, worthSearching = 256, 16
	var done []lcs.Diff
	todo := []lcs.Diff{{End: len(before), ReplEnd: len(after)}}
	for searches := 0; len(todo) > 0; {
		d := todo[0]
		todo = todo[1:]
		if searches > 0 && (searches == maxSearches || min(d.End-d.Start, d.ReplEnd-d.ReplStart) < worthSearching) {
			done = append(done, d)
			continue
		}
		searches++
		for _, part := range lcs.DiffLines(before[d.Start:d.End], after[d.ReplStart:d.ReplEnd]) {
			part = lcs.Diff{
				Start: d.Start + part.Start, End: d.Start + part.End,
				ReplStart: d.ReplStart + part.ReplStart, ReplEnd: d.ReplStart + part.ReplEnd,
			}
			if part == d {
				done = append(done, part)
			} else {
				todo = append(todo, part)
			}
		}
	}
	slices.SortFunc(done, func(a, b lcs.Diff) int { return a.Start + a.ReplStart - b.Start - b.ReplStart })
	return slices.DeleteFunc(done, func(d lcs.Diff) bool { return d.Start == d.End && d.ReplStart == d.ReplEnd })
}

func split(text string) []string { return slices.Collect(strings.Lines(text)) }

// hunks returns the lines of a unified diff, without their line feeds.
func hunks(beforeText, afterText string) []string {
	before, after := split(beforeText), split(afterText)
	var out []string
	add := func(sign string, lines []string) {
		for _, line := range lines {
			text, ended := strings.CutSuffix(line, "\n")
			out = append(out, sign+text)
			if !ended {
				out = append(out, `\ No newline at end of file`)
			}
		}
	}
	for rest := edits(before, after); len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].Start-rest[count-1].End <= 2*contextLines {
			count++
		}
		first, last := rest[0], rest[count-1]
		lead, trail := min(contextLines, first.Start), min(contextLines, len(before)-last.End)
		out = append(out, fmt.Sprintf("@@ -%s +%s @@",
			span(first.Start-lead, last.End+trail), span(first.ReplStart-lead, last.ReplEnd+trail)))
		next := first.Start - lead
		for _, edit := range rest[:count] {
			add(" ", before[next:edit.Start])
			add("-", before[edit.Start:edit.End])
			add("+", after[edit.ReplStart:edit.ReplEnd])
			next = edit.End
		}
		add(" ", before[next:next+trail])
		rest = rest[count:]
	}
	return out
}

func span(start, end int) string {
	switch end - start {
	case 0:
		return fmt.Sprintf("%d,0", start)
	case 1:
		return fmt.Sprint(end)
	}
	return fmt.Sprintf("%d,%d", start+1, end-start)
}

// harmful reports whether a character can move the cursor or reorder text. A byte that is not UTF-8
// is given as itself: some terminals take those from 0x80 to 0x9f for controls.
func harmful(r rune) bool {
	return unicode.IsControl(r) && r != '\t' || unicode.Is(unicode.Bidi_Control, r)
}

func allHarmless(lines []string) bool {
	for _, line := range lines {
		for text := strings.TrimSuffix(line, "\r"); text != ""; {
			r, size := utf8.DecodeRuneInString(text)
			if size == 1 {
				r = rune(text[0])
			}
			if harmful(r) {
				return false
			}
			text = text[size:]
		}
	}
	return true
}

// escape is textutil.Escape, but keeps tabs.
func escape(line string) string {
	parts := strings.Split(line, "\t")
	for i, part := range parts {
		parts[i] = textutil.Escape(part)
	}
	return strings.Join(parts, "\t")
}

// Quote writes a path as git does: in quotes, with octal escapes, unless it is plain ASCII.
func Quote(path string) string {
	const special, letters = "\a\b\t\n\v\f\r\"\\", `abtnvfr"\`
	var quoted strings.Builder
	for _, b := range []byte(path) {
		if i := strings.IndexByte(special, b); i >= 0 {
			quoted.WriteString(`\` + letters[i:i+1])
		} else if b < ' ' || b > '~' {
			fmt.Fprintf(&quoted, `\%03o`, b)
		} else {
			quoted.WriteByte(b)
		}
	}
	if quoted.Len() == len(path) {
		return path
	}
	return `"` + quoted.String() + `"`
}
