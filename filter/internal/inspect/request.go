package inspect

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Request is what rules see of a request.
type Request struct {
	Method string
	// Host is the one that the client names, and Path is as the server gets it.
	Host, Path string

	query  string
	header http.Header
	// body is the request's own field, so that what is read ahead can be put back.
	body *io.ReadCloser
	// methods are Method and any that the request asks to be taken for.
	methods  []string
	readings []reading
	// carriesData is true of a request with a body, and of a WebSocket.
	carriesData bool
}

// NewRequest fails for a request that is not for a path on the host.
func NewRequest(r *http.Request) (Request, error) {
	seen := Request{Method: r.Method, Host: r.Host, header: r.Header, body: &r.Body}
	seen.carriesData = r.ContentLength != 0 || isWebSocket(r.Header)
	seen.Path, seen.query, _ = strings.Cut(forwardedURL(r).RequestURI(), "?")
	switch {
	case strings.EqualFold(r.Method, http.MethodConnect) || !strings.HasPrefix(seen.Path, "/"):
		return seen, errors.New("it does not ask for a path")
	case strings.ContainsAny(r.RequestURI, "# "):
		return seen, errors.New("servers disagree about a # or a space in a request")
	case !httpguts.ValidHostHeader(r.Host):
		// The rules would fold "a。test" to a.test, but net/http sends it on as xn--atest-…, another name.
		return seen, errors.New("its host is not written in ASCII")
	case len(seen.Path) > maxPathSize:
		return seen, errors.New("its path is longer than 8 KiB")
	}
	seen.methods = append(seen.overrides(), r.Method)
	seen.readings = readings(seen.Path)
	return seen, nil
}

// overrides are the ways in which frameworks let a POST stand for a DELETE.
func (r Request) overrides() (methods []string) {
	add := func(value string) {
		// Express, for one, takes the first of a list.
		listed := strings.FieldsFunc(value, func(c rune) bool { return c == ',' || c == '+' || c <= ' ' })
		methods = append(methods, listed...)
	}
	for name, values := range r.header {
		if overridesMethod(name) {
			add(strings.Join(values, ","))
		}
	}
	for name, value := range r.parameters {
		// PHP reads ".method" as "_method".
		if overridesMethod(name) || letters(name) == "method" && strings.ContainsAny(name, "_.") {
			add(value)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(methods)))
}

func overridesMethod(name string) bool {
	return slices.Contains([]string{"xhttpmethodoverride", "xhttpmethod", "xmethodoverride"}, letters(name))
}

// parameters is more lenient than net/url, which skips what it does not like.
func (r Request) parameters(yield func(name, value string) bool) {
	for pair := range strings.FieldsFuncSeq(r.query, func(c rune) bool { return c == '&' || c == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		if !yield(decodeAll(name), decodeAll(value)) {
			return
		}
	}
}

func (r Request) isRead(method string) bool {
	return (method == http.MethodGet || method == http.MethodHead) && !r.carriesData
}

// IsAmbiguous reports whether servers could differ on what the request asks for.
func (r Request) IsAmbiguous() bool {
	return len(r.methods) > 1 || len(r.readings) > 1 || r.readings[0].hasDotSegment()
}

// letters brings the spellings of a name together. CGI, for one, reads - and _ alike.
func letters(name string) string {
	return strings.Map(func(c rune) rune {
		if c < 'a' || c > 'z' {
			return -1
		}
		return c
	}, strings.ToLower(name))
}

func isWebSocket(header http.Header) bool {
	return httpguts.HeaderValuesContainsToken(header["Upgrade"], "websocket")
}
