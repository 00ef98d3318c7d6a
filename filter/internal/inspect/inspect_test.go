package inspect

import (
	"bufio"
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"testing"
	"testing/iotest"
)

func parse(method, uri, header string) (Request, error) {
	text := method + " " + uri + " HTTP/1.1\r\nHost: a\r\n" + header + "\r\n\r\n"
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
	if err != nil {
		return Request{}, err
	}
	return NewRequest(r)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestPatterns(t *testing.T) {
	const neither, touches, covers = "neither", "touches", "covers"
	for _, c := range [][4]string{
		{"GET /**", "GET /@a%2fb/../c", "", covers},
		{"GET /**", "HEAD /", "", neither},
		{"get,head /a", "HEAD /a?b", "", covers},
		{"GET /a/**", "GET /a", "", covers},
		{"GET /a/**", "GET /ab", "", neither},
		{"GET /a/**", "GET /%61/b%2Fc", "", covers},
		{"GET /a/**", "GET /a%2Fb", "", touches},
		{"GET /a/**", "GET /A/b", "", touches},
		{"GET /a/**", "GET //a/b", "", touches},
		{"GET /a/**", "GET /b/../c", "", touches},
		{"GET /a/**", "GET /a/%2e%2e%5cb", "", touches},
		{"GET /a", "GET /a/", "", touches},
		{"GET /a", "GET /a;b", "", touches},
		{"GET /", "GET /", "", covers},
		{"GET /*", "GET /@a%2fb", "", touches},
		{"GET /@a%2f*", "GET /@a%2Fb", "", covers},
		{"GET /@a%2f*", "GET /@a/b", "", touches},
		{"GET /*.txt", "GET /key%3F.txt", "", touches},
		{"GET /{a,b}/c%20d", "GET /b/c%20d", "", covers},
		{"READ /**", "GET /", "", covers},
		{"READ /**", "GET /", "Content-Length: 1", touches},
		{"READ /**", "POST /", "", neither},
		{"WRITE /**", "GET /", "", neither},
		{"WRITE /**", "GET /", "Upgrade: WebSocket", covers},
		{"DELETE /**", "delete /", "", touches},
		{"DELETE /**", "POST /?%5fmethod=delete", "", touches},
		{"DELETE /**", "POST /?.method=DELETE", "", touches},
		{"DELETE /**", "POST /?method=DELETE", "", neither},
		{"DELETE /**", "POST /", "X-HTTP-Method-Override: DELETE, POST", touches},
		{"POST /**", "POST /", "X_Http_Method: PUT", touches},
	} {
		methods, glob, _ := strings.Cut(c[0], " ")
		method, uri, _ := strings.Cut(c[1], " ")
		p, r := must(ParsePattern(methods, glob)), must(parse(method, uri, c[2]))
		if p.Covers(r) != (c[3] == covers) || p.Touches(r) != (c[3] != neither) {
			t.Errorf("%q: covers is %v, and touches %v", c, p.Covers(r), p.Touches(r))
		}
	}
	for _, glob := range []string{"a", "/a?b", "/a/../b", "/[a", "/%2a", `/a\b`} {
		if _, err := ParsePattern("GET", glob); err == nil {
			t.Errorf("%q was taken", glob)
		}
	}
}

// The oracle is a server that decodes and cleans, as Go's does.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		"/pub/a", "/pub/..%2fx", "//pub", "/pub/%252e", "http://a/pub/x", "a:b", "*", "/x/../pub/{",
	} {
		f.Add(seed)
	}
	public := must(ParsePattern("*", "/pub/**"))
	f.Fuzz(func(t *testing.T, uri string) {
		r, err := parse("GET", uri, "")
		if err != nil {
			return
		}
		asked, _, _ := strings.Cut(uri, "?")
		if strings.HasPrefix(uri, "/") && !strings.HasPrefix(uri, "//") &&
			!strings.Contains(uri, " ") && r.Path != asked {
			t.Errorf("%q is sent as %q", uri, r.Path)
		}
		isPublic := strings.HasPrefix(path.Clean(must(url.PathUnescape(r.Path)))+"/", "/pub/")
		if public.Covers(r) && !isPublic || isPublic && !public.Touches(r) {
			t.Errorf("%q is judged wrongly", uri)
		}
	})
}

func FuzzPattern(f *testing.F) {
	f.Add("GET,*", "/a/{b,c;d}/**", "/a/c;d")
	f.Fuzz(func(t *testing.T, methods, glob, uri string) {
		p, err := ParsePattern(methods, glob[:min(len(glob), 40)])
		if r, invalid := parse("GET", uri, ""); err == nil && invalid == nil && p.Covers(r) && !p.Touches(r) {
			t.Errorf("%q allows %q, but would not deny it", glob, uri)
		}
	})
}

const value = "ghp_ghp_0123456789/+abcdefghij"

func testSecret() *Secret { return NewSecret(func() (string, error) { return value, nil }) }

// pieces reads a few bytes at a time.
type pieces struct {
	io.Reader
	size uint8
}

func (p pieces) Read(into []byte) (int, error) {
	return p.Reader.Read(into[:min(len(into), int(p.size)+1)])
}

func FuzzBodyMask(f *testing.F) {
	f.Add("ghp_", "gh", uint8(0))
	f.Add("x", value[:9], uint8(200))
	f.Fuzz(func(t *testing.T, before, after string, size uint8) {
		m, body := masks{newMask(value, "a longer placeholder than the value is")}, before+value+after
		masked := &maskedReader{from: pieces{strings.NewReader(body), size}, masker: m.bodyMasker()}
		got := must(io.ReadAll(iotest.HalfReader(masked)))
		if want := strings.ReplaceAll(body, value, string(m[0].shown)); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

// A right guess at the start of a secret must look like a wrong one, wherever the reply is cut.
func TestWhatIsHeldBackConfirmsNoGuess(t *testing.T) {
	for _, secret := range []string{value, `open "sesame" now`} {
		m := masksFor(secret, testSecret().Placeholder)
		for name, shownOf := range map[string]func(guess string) []byte{
			"body": func(guess string) []byte { return must(m.bodyMasker()([]byte("echo\n"+guess), false)) },
			"message": func(guess string) []byte {
				return must(m.messageMasker()([]byte("\x00\x00\x00\x01\x00"+guess), false))
			},
			"frame": func(guess string) []byte {
				return must(m.frameMasker()([]byte("\x81\x7decho\n"+guess), false))
			},
			"ping": func(guess string) []byte {
				return must(m.frameMasker()([]byte("\x89\x7decho\n"+guess), false))
			},
		} {
			for n := range len(secret) - 1 {
				right, wrong := shownOf(secret[:n+1]), shownOf(secret[:n]+"Z")
				if len(right) == 0 || !bytes.Equal(right, wrong) {
					t.Fatalf("in a %s, %q gives %q and a wrong guess %q", name, secret[:n+1], right, wrong)
				}
			}
		}
	}
}

func TestAWholeEventIsNotHeldBack(t *testing.T) {
	m := masksFor(value, testSecret().Placeholder)
	for event, through := range map[string]masker{
		"data: ghp_\n\n": m.bodyMasker(), `{"a": "ghp_"}`: m.bodyMasker(),
		"\x00\x00\x00\x00\x04ghp_": m.messageMasker(), frame(0x89, "ghp_"): m.frameMasker(),
	} {
		for range 2 {
			if shown := must(through([]byte(event), false)); string(shown) != event {
				t.Errorf("%q is shown as %q", event, shown)
			}
		}
	}
}

func TestASecretIsMaskedWhereverItIsCut(t *testing.T) {
	s := testSecret()
	m := masksFor(value, s.Placeholder)
	for name, c := range map[string]struct {
		masker func() masker
		wrap   func(string) string
	}{
		"body": {m.bodyMasker, func(text string) string { return "a" + text + text + strings.Repeat("b", 99) }},
		"message": {m.messageMasker, func(text string) string {
			return "\x00\x00\x00\x00" + string(rune(len(text))) + text
		}},
		"close": {m.frameMasker, func(text string) string { return frame(0x88, "\x03\xf0bad "+text) }},
	} {
		for size := range uint8(200) {
			masked := &maskedReader{from: pieces{strings.NewReader(c.wrap(value)), size}, masker: c.masker()}
			if got := must(io.ReadAll(masked)); string(got) != c.wrap(s.Placeholder) {
				t.Fatalf("a %s in pieces of %d is shown as %q", name, size+1, got)
			}
		}
	}
}

func TestCompressedMessagesAreRefused(t *testing.T) {
	for _, name := range []string{"Grpc-Encoding", "Connect-Content-Encoding"} {
		for coding, want := range map[string]error{"identity": nil, "gzip": errUnreadable} {
			if _, err := decompress(&http.Response{Header: http.Header{name: {coding}}}); !errors.Is(err, want) {
				t.Errorf("%s: %s gives %v", name, coding, err)
			}
		}
	}
}

func TestOtherSpellingsAreMasked(t *testing.T) {
	s := testSecret()
	m := must(insertSecrets(nil, []*Secret{s}, true))
	for _, before := range []string{"", "a", "ab"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(before + value + "!"))
		shown := must(base64.StdEncoding.DecodeString(string(must(m.bodyMasker()([]byte(encoded), true)))))
		if !bytes.Contains(shown, []byte(s.Placeholder[1:len(value)-1])) {
			t.Errorf("in base64 it is shown as %q", shown)
		}
	}
	for _, spelling := range []string{url.QueryEscape(value), strings.ReplaceAll(value, "/", `\/`)} {
		if shown := must(m.bodyMasker()([]byte(spelling), true)); string(shown) != s.Placeholder {
			t.Errorf("%q is shown as %q", spelling, shown)
		}
	}
}

func TestAReplacedValueIsStillMasked(t *testing.T) {
	current := value
	s := NewSecret(func() (string, error) { return current, nil })
	must(insertSecrets(nil, []*Secret{s}, true))
	current = "the next value"
	header := http.Header{"Echo": {value + " " + s.Placeholder}}
	m := must(insertSecrets(header, []*Secret{s}, true))
	if header.Get("Echo") != value+" "+current {
		t.Error("the server gets", header)
	}
	m.hideInHeader(header)
	if header.Get("Echo") != s.Placeholder+" "+s.Placeholder {
		t.Error("the client gets", header)
	}
}

func frame(first byte, payload string) string {
	if len(payload) < 126 {
		return string([]byte{first, byte(len(payload))}) + payload
	}
	return string([]byte{first, 126, byte(len(payload) >> 8), byte(len(payload))}) + payload
}

func FuzzFrameMask(f *testing.F) {
	f.Add("x", uint8(3), uint8(0))
	f.Add(strings.Repeat("x", 200), uint8(20), uint8(255))
	f.Fuzz(func(t *testing.T, text string, cut, size uint8) {
		s := testSecret()
		m := masks{newMask(value, s.Placeholder)}
		must(io.ReadAll(&maskedReader{from: strings.NewReader(text), masker: m.frameMasker()}))
		text = strings.ReplaceAll(text[:min(len(text), 1000)], "g", "")
		// A message in two fragments with a ping between them, and then one that ends as the secret starts.
		stream := func(secret string) string {
			i := int(cut) % len(secret)
			return frame(0x01, text+secret[:i]) + frame(0x89, "ping") + frame(0x80, secret[i:]) + frame(0x81, "ghp_")
		}
		neverEnds := io.MultiReader(strings.NewReader(stream(value)), iotest.ErrReader(io.ErrNoProgress))
		got, _ := io.ReadAll(&maskedReader{from: pieces{neverEnds, size}, masker: m.frameMasker()})
		if string(got) != stream(s.Placeholder) {
			t.Errorf("got %q, want %q", got, stream(s.Placeholder))
		}
	})
}

func TestForeignCredentials(t *testing.T) {
	s := testSecret()
	basic := func(login string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(login))
	}
	const theirs = "ghp_theirs0123456789abcdef"
	for header, foreign := range map[string]bool{
		"Accept: */*": false, "X-Api-Key: " + s.Placeholder: false, "Authorization: token " + s.Placeholder: false,
		basic("x-access-token:" + s.Placeholder): false, basic(s.Placeholder + ":"): false,
		basic(theirs + ":" + s.Placeholder): true, basic("me:" + theirs): true, "Private_Token: " + theirs: true,
		"Authorization: Bearer " + theirs + " " + s.Placeholder:    true,
		"X-Api-Key: " + s.Placeholder + "\r\nX-Api-Key: " + theirs: true,
	} {
		place := must(parse("GET", "/?author=me", header)).ForeignCredential([]*Secret{s})
		if (place != "") != foreign {
			t.Errorf("%q gives %q", header, place)
		}
	}
}

func FuzzSwap(f *testing.F) {
	f.Add("Basic ", "=")
	f.Add("Bearer ", "")
	f.Fuzz(func(t *testing.T, before, after string) {
		s := testSecret()
		plain := before + s.Placeholder + after
		given := []string{plain, "basic " + base64.StdEncoding.EncodeToString([]byte(plain))}
		header := http.Header{"Authorization": {given[0], given[1]}}
		m := must(insertSecrets(header, []*Secret{s}, true))
		if login, _ := basicLogin(header["Authorization"][1]); !strings.Contains(login, value) {
			t.Errorf("the server gets %q", login)
		}
		m.hideInHeader(header)
		if strings.Contains(header["Authorization"][0], value) || header["Authorization"][1] != given[1] {
			t.Errorf("an echo gives %q", header)
		}
	})
}

func TestTheAuthorityVouchesOnlyForItsHosts(t *testing.T) {
	for bounded, a := range map[string]*Authority{
		"ok.test a_b.test": must(NewAuthority([]string{"ok.test", "a_b.test"}, nil)),
		"10.8.1.2":         must(NewAuthority(nil, []netip.Prefix{netip.MustParsePrefix("10.8.0.0/16")})),
		"ok.test a_b.test notok.test 10.8.1.2 10.9.0.1": must(NewAuthority([]string{"ok.test", ""}, nil)),
	} {
		roots := x509.NewCertPool()
		roots.AddCert(a.Root)
		var vouched []string
		for _, host := range []string{"ok.test", "a_b.test", "notok.test", "10.8.1.2", "10.9.0.1"} {
			leaf := must(x509.ParseCertificate(must(a.ServerConfig(host)).Certificates[0].Certificate[0]))
			if _, err := leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots}); err == nil {
				vouched = append(vouched, host)
			}
		}
		if got := strings.Join(vouched, " "); got != bounded {
			t.Errorf("it vouches for %q, want %q", got, bounded)
		}
	}
}
