// Package textutil has the small text helpers that many packages share: escaping
// untrusted text for display, writing counts and sizes, decoding text files, and suggesting a spelling.
package textutil

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Escape escapes whatever could move a cursor, start a line or reorder text, so
// that a file or host name cannot pose as one of carrel's messages.
func Escape(text string) string {
	var line strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		invalid := r == utf8.RuneError && size == 1
		if strconv.IsPrint(r) && !invalid {
			line.WriteRune(r)
		} else {
			quoted := strconv.Quote(text[:size])
			line.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return line.String()
}

// Quote is Escape for one of several words on a line: it is quoted if a reader
// could not otherwise tell where it ends.
func Quote(text string) string {
	if text == "" || strings.ContainsAny(text, ` "\`) || Escape(text) != text {
		return strconv.Quote(text)
	}
	return text
}

// QuoteAll applies Quote to each word, and joins them with spaces.
func QuoteAll(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}
