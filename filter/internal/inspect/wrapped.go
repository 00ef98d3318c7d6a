package inspect

import (
	"bytes"
	"slices"
	"strings"
)

// This file masks a secret that a line break runs through, as in the base64 of MIME, PEM and base64(1).

const (
	// Encoders break their lines after 60, 64, 72 or 76 characters.
	minWrapWidth, maxWrapWidth = 60, 80
	// maxIndent bounds the spaces that may start a line, as in YAML.
	maxIndent = 32
	// wrapContext is how much earlier text it takes to tell whether a line is a wrapped one.
	wrapContext = maxWrapWidth + 2
)

// isBase64 covers both alphabets, without the padding.
func isBase64(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte("+/-_", b) >= 0
}

// base64AtEnd counts the characters of base64 that end data, up to most.
func base64AtEnd(data []byte, most int) (n int) {
	for i := len(data) - 1; i >= 0 && n < most && isBase64(data[i]); i-- {
		if i > 0 && data[i-1] == '\\' && (data[i] == 'n' || data[i] == 'r') {
			break
		}
		n++
	}
	return n
}

// cutWrap cuts a line break off the end of data, if the line before it may be wrapped base64.
// The break may be escaped as in JSON, be followed by an indent, or not be whole yet.
func cutWrap(data []byte) (before []byte, found bool) {
	for i := 0; i < maxIndent && len(data) > 0 && isBlank(data[len(data)-1]); i++ {
		data = data[:len(data)-1]
	}
	for _, lineBreak := range [...]string{"\r\n", "\n", "\r", `\r\n`, `\n`, `\r\`, `\r`, `\`} {
		if before, found := bytes.CutSuffix(data, []byte(lineBreak)); found {
			width := base64AtEnd(before, maxWrapWidth+1)
			isFull := minWrapWidth <= width && width <= maxWrapWidth
			return before, isFull && !isHex(before[len(before)-width:])
		}
	}
	return nil, false
}

func isBlank(b byte) bool { return b == ' ' || b == '\t' }

// isHex is true of a SHA-256 digest, which ends many a line of a log.
func isHex(word []byte) bool { return len(bytes.TrimLeft(word, "0123456789abcdef")) == 0 }

// unfinishedWrapped is unfinished for wrapped base64. It too never compares data with a secret.
func (m masks) unfinishedWrapped(data []byte) (held int) {
	wanted := m.longest() - 1
	for rest := data; ; {
		n := base64AtEnd(rest, wanted)
		rest = rest[:len(rest)-n]
		wanted -= n
		before, isWrapped := cutWrap(rest)
		if wanted <= 0 || !isWrapped {
			return len(data) - len(rest)
		}
		rest = before
	}
}

func (m masks) longest() (size int) {
	for _, each := range m {
		size = max(size, len(each.hidden))
	}
	return size
}

// span is data[start:end].
type span struct{ start, end int }

// wrappedLines cuts data at the line breaks of wrapped base64, and leaves those out.
func wrappedLines(data []byte) (lines []span) {
	var breaks []span
	for _, lineFeed := range [...]string{"\n", `\n`} {
		for end := 0; ; {
			i := bytes.Index(data[end:], []byte(lineFeed))
			if i < 0 {
				break
			}
			end += i + len(lineFeed)
			for limit := min(len(data), end+maxIndent); end < limit && isBlank(data[end]); {
				end++
			}
			if before, isWrapped := cutWrap(data[:end]); isWrapped {
				breaks = append(breaks, span{len(before), end})
			}
		}
	}
	slices.SortFunc(breaks, func(a, b span) int { return a.start - b.start })
	start := 0
	for _, each := range breaks {
		lines = append(lines, span{start, each.start})
		start = each.end
	}
	return append(lines, span{start, len(data)})
}

// overwriteWrapped masks secrets where they lie, so that the lines keep their width.
func (m masks) overwriteWrapped(data []byte) {
	lines := wrappedLines(data)
	if len(lines) == 1 {
		return
	}
	joined := make([]byte, 0, len(data))
	for _, line := range lines {
		joined = append(joined, data[line.start:line.end]...)
	}
	m.overwrite(joined)
	for _, line := range lines {
		n := copy(data[line.start:line.end], joined)
		joined = joined[n:]
	}
}
