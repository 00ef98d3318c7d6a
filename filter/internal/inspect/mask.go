package inspect

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// mask is one spelling of a secret, and what the sandbox is shown instead.
type mask struct {
	hidden, shown []byte
	// isWord is true of most secrets, which end at any space, quote or bracket.
	isWord bool
}

type masks []mask

func newMask(hidden, shown string) mask {
	return mask{[]byte(hidden), []byte(shown), !slices.ContainsFunc([]byte(hidden), endsWord)}
}

func endsWord(b byte) bool {
	return (b < 'a' || b > 'z') && (b < 'A' || b > 'Z') && (b < '0' || b > '9') && strings.IndexByte(`_-.~+/=%\`, b) < 0
}

// masksFor covers the spellings in which servers commonly quote a header.
func masksFor(value, placeholder string) (all masks) {
	quoted, _ := json.Marshal(value)
	inJSON := string(quoted[1 : len(quoted)-1])
	spellings := []string{value, url.QueryEscape(value), inJSON, strings.ReplaceAll(inJSON, "/", `\/`)}
	for _, spelling := range slices.Compact(slices.Sorted(slices.Values(spellings))) {
		all = append(all, newMask(spelling, placeholder))
	}
	for offset := range 3 {
		const unlikelyByChance = 8
		if encoded := withinBase64(value, offset); len(encoded) >= unlikelyByChance {
			shown := withinBase64(placeholder, offset)
			all = append(all, newMask(encoded, shown))
			forURLs := strings.NewReplacer("+", "-", "/", "_")
			if forURLs.Replace(encoded) != encoded {
				all = append(all, newMask(forURLs.Replace(encoded), forURLs.Replace(shown)))
			}
		}
	}
	return all
}

// withinBase64 returns the characters that text alone decides, when offset other bytes come before it.
func withinBase64(text string, offset int) string {
	encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), text...))
	return encoded[(offset*8+5)/6 : (offset+len(text))*8/6]
}

func (m masks) keepLength() bool {
	return !slices.ContainsFunc(m, func(each mask) bool { return len(each.hidden) != len(each.shown) })
}

func (m masks) hideInHeader(header http.Header) {
	for name, values := range header {
		for _, each := range m {
			// net/http has changed the name's case.
			if strings.Contains(strings.ToLower(name), strings.ToLower(string(each.hidden))) {
				delete(header, name)
			}
			for i := range values {
				values[i] = strings.ReplaceAll(values[i], string(each.hidden), string(each.shown))
			}
		}
	}
}

// unfinished counts the bytes at the end of data that may be the start of a secret.
// It must not compare them with one. The command sees where a reply is cut, so it
// could have a server send its guesses back, and learn a secret letter by letter.
func (m masks) unfinished(data []byte) (held int) {
	for _, each := range m {
		n := 0
		for ; n < min(len(data), len(each.hidden)-1); n++ {
			if b := data[len(data)-1-n]; b < ' ' || each.isWord && endsWord(b) {
				break
			}
		}
		held = max(held, n)
	}
	return held
}

// A masker takes a stream piece by piece, and returns what can be shown of it so far,
// in a buffer that it may use again for the next piece.
type masker func(piece []byte, last bool) ([]byte, error)

// bodyMasker holds back no more than a last word or line, so events still arrive as they are sent.
func (m masks) bodyMasker() masker {
	var data []byte
	end := 0
	return func(piece []byte, last bool) ([]byte, error) {
		// data starts with the end of what was shown last time, and then what was held back.
		start := min(end, wrapContext)
		data = append(data[:0], data[end-start:]...)
		data = append(data, piece...)
		m.overwriteWrapped(data)
		end = len(data)
		if !last {
			held := max(m.unfinished(data), m.unfinishedWrapped(data))
			end = start + m.pastSecrets(data[start:], max(0, end-start-held))
		}
		shown := data[start:end]
		for _, each := range m {
			if bytes.Contains(shown, each.hidden) {
				shown = bytes.ReplaceAll(shown, each.hidden, each.shown)
			}
		}
		return shown, nil
	}
}

// pastSecrets moves a cut in data on, until it goes through no secret.
func (m masks) pastSecrets(data []byte, cut int) int {
	for _, each := range m {
		from := max(0, cut-len(each.hidden)+1)
		if i := bytes.Index(data[from:], each.hidden); i >= 0 && from+i < cut {
			return m.pastSecrets(data, from+i+len(each.hidden))
		}
	}
	return cut
}

// messageMasker serves gRPC and Connect, whose client may wait for the last byte
// of a message. Each has one byte of flags and four of length before it.
func (m masks) messageMasker() masker {
	const prefixSize = 5
	var prefix []byte
	var left uint64
	body := m.bodyMasker()
	return func(piece []byte, last bool) ([]byte, error) {
		for rest := piece; len(rest) > 0; {
			if left > 0 {
				n := min(left, uint64(len(rest)))
				left -= n
				rest = rest[n:]
				continue
			}
			prefix = append(prefix, rest[0])
			rest = rest[1:]
			if len(prefix) == prefixSize {
				left = uint64(binary.BigEndian.Uint32(prefix[1:]))
				prefix = prefix[:0]
			}
		}
		return body(piece, last || left == 0 && len(prefix) == 0)
	}
}

// maskedReader reads through a masker. If the stream breaks off, what was held back is never shown.
type maskedReader struct {
	from   io.Reader
	masker masker
	ready  []byte
	err    error
}

func (s *maskedReader) Read(into []byte) (int, error) {
	if len(into) == 0 {
		return 0, nil
	}
	for len(s.ready) == 0 && s.err == nil {
		n, err := s.from.Read(into)
		shown, refused := s.masker(into[:n], errors.Is(err, io.EOF))
		s.ready = shown
		s.err = cmp.Or(refused, err)
	}
	if len(s.ready) == 0 {
		return 0, s.err
	}
	n := copy(into, s.ready)
	s.ready = s.ready[n:]
	return n, nil
}
