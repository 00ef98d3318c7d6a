package top

import (
	"slices"
	"strings"

	"golang.org/x/text/width"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// Every function here escapes its text, and all that is drawn goes through one of them.

// cells is how many columns a character takes. Too many is harmless, so combining marks count as one.
func cells(c rune) int {
	if kind := width.LookupRune(c).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// cut returns as many characters as fit in columns, and how many columns are left.
func cut(text []rune, columns int) (head []rune, spare int) {
	for i, c := range text {
		if cells(c) > columns {
			return text[:i], max(columns, 0)
		}
		columns -= cells(c)
	}
	return text, max(columns, 0)
}

// fit pads or cuts text to a width. A ~ marks where it is cut.
func fit(text string, columns int) string {
	return fitRunes([]rune(textutil.Escape(text)), columns)
}

func fitRunes(all []rune, columns int) string {
	head, spare := cut(all, columns)
	if len(head) < len(all) && columns > 0 {
		head, spare = cut(all, columns-1)
		return string(head) + strings.Repeat("~", spare+1)
	}
	return string(head) + strings.Repeat(" ", spare)
}

// fitEnd is fit, but cuts the start. The end of a host's name says whose it is.
func fitEnd(text string, columns int) string {
	all := []rune(textutil.Escape(text))
	if head, _ := cut(all, columns); len(head) == len(all) {
		return fitRunes(all, columns)
	}
	slices.Reverse(all)
	kept := []rune(fitRunes(all, columns))
	slices.Reverse(kept)
	return string(kept)
}

// wrap breaks text into lines of a width.
func wrap(text string, columns int) (lines []string) {
	for rest := []rune(textutil.Escape(text)); len(rest) > 0; {
		head, _ := cut(rest, max(columns, 2))
		lines = append(lines, string(head))
		rest = rest[len(head):]
	}
	return lines
}
