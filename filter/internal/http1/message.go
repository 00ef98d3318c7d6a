// Package http1 parses HTTP/1 messages so that they can be relayed byte for byte.
// net/http is not used, because it rewrites them. Whatever two parsers might
// frame differently is refused, since that is how requests are smuggled.
package http1

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// ErrMalformed is the error for every message that is refused.
var ErrMalformed = errors.New("the HTTP message is malformed, or could be read in two ways")

// Head is a start line and header fields.
type Head struct {
	// Raw is the head as it was sent.
	Raw     []byte
	Version string
	Fields  []Field
	start   string
}

// Field is one header field. Line is its text as it was sent, without the line ending.
type Field struct{ Name, Value, Line string }

func readHead(from *stream.Stream) (Head, error) {
	var h Head
	for offset := 0; ; {
		end, err := from.LineEnd(offset)
		if err != nil {
			return h, err
		}
		line := strings.TrimSuffix(string(from.Buffered[offset:end-1]), "\r")
		offset = end
		switch {
		case strings.ContainsAny(line, "\r\x00"):
			return h, ErrMalformed
		case h.start == "":
			h.start = line // RFC 9112 lets empty lines come first
		case line == "":
			h.Raw, err = from.Take(end)
			return h, err
		default:
			name, value, ok := strings.Cut(line, ":")
			if !ok || !httpguts.ValidHeaderFieldName(name) {
				return h, ErrMalformed
			}
			h.Fields = append(h.Fields, Field{name, strings.Trim(value, " \t"), line})
		}
	}
}

// Values returns the value of each field with that name.
func (h Head) Values(name string) []string {
	var values []string
	for _, f := range h.Fields {
		if strings.EqualFold(f.Name, name) {
			values = append(values, f.Value)
		}
	}
	return values
}

// Closes reports whether the connection ends with this message.
func (h Head) Closes() bool {
	connection := slices.Concat(h.Values("Connection"), h.Values("Proxy-Connection"))
	return httpguts.HeaderValuesContainsToken(connection, "close") ||
		h.Version == "HTTP/1.0" && !httpguts.HeaderValuesContainsToken(connection, "keep-alive")
}

// Request is the head of a request.
type Request struct {
	Head
	Method, URI string
	Body        BodyLength
}

// ReadRequest consumes a request's head, and leaves its body.
func ReadRequest(from *stream.Stream) (*Request, error) {
	h, err := readHead(from)
	if err != nil {
		return nil, err
	}
	words := strings.Split(h.start, " ")
	if len(words) != 3 {
		return nil, ErrMalformed
	}
	r := &Request{Head: h, Method: words[0], URI: words[1]}
	r.Version = words[2]
	switch {
	case !httpguts.ValidHeaderFieldName(r.Method),
		r.URI == "" || strings.ContainsFunc(r.URI, func(c rune) bool { return c < ' ' }),
		r.Version != "HTTP/1.1" && r.Version != "HTTP/1.0",
		len(r.Values("Host")) > 1:
		return nil, ErrMalformed
	}
	r.Body, err = r.bodyLength(0)
	if r.Body == chunked && r.Version == "HTTP/1.0" {
		return nil, ErrMalformed
	}
	return r, err
}

// URL is an address such as "http://host/path", cut up but not decoded. It has no USER:PASSWORD@.
type URL struct{ Scheme, Authority, Path string }

// SplitURL reports false for anything but an absolute address. Path includes the query.
func SplitURL(uri string) (URL, bool) {
	scheme, rest, ok := strings.Cut(uri, "://")
	if !ok || strings.HasPrefix(scheme, "/") {
		return URL{}, false
	}
	u := URL{Scheme: strings.ToLower(scheme), Authority: rest, Path: "/"}
	if i := strings.IndexAny(rest, "/?"); i >= 0 {
		u.Authority = rest[:i]
		u.Path = "/" + strings.TrimPrefix(rest[i:], "/")
	}
	// Parsers differ on where a login with a character such as \ or # ends, so that one stays, and is no valid host.
	if login, host, found := strings.Cut(u.Authority, "@"); found && !strings.ContainsFunc(login, isNotLoginChar) {
		u.Authority = host
	}
	return u, true
}

// isNotLoginChar follows RFC 3986, 3.2.1.
func isNotLoginChar(c rune) bool {
	isAlphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
	return !isAlphanumeric && !strings.ContainsRune("-._~%!$&'()*+,;=:", c)
}

// Hosts returns each host that the request says it is for.
func (r *Request) Hosts() []string {
	hosts := slices.DeleteFunc(r.Values("Host"), func(host string) bool { return host == "" })
	if u, ok := SplitURL(r.URI); ok {
		return append(hosts, u.Authority)
	}
	if r.Method == "CONNECT" {
		return append(hosts, r.URI)
	}
	return hosts
}

// Response is the head of a response.
type Response struct {
	Head
	Status int
}

// ReadResponse consumes a response's head, and leaves its body.
func ReadResponse(from *stream.Stream) (*Response, error) {
	h, err := readHead(from)
	if err != nil {
		return nil, err
	}
	version, rest, _ := strings.Cut(h.start, " ")
	digits, _, _ := strings.Cut(rest, " ")
	status, err := strconv.Atoi(digits)
	if err != nil || status < 100 || status > 999 || !strings.HasPrefix(version, "HTTP/1.") {
		return nil, ErrMalformed
	}
	h.Version = version
	return &Response{Head: h, Status: status}, nil
}
