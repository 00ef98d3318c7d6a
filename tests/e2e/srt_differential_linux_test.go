package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// srtCase is one run, and what it must give under srt and under carrel.
type srtCase struct {
	name string
	// network, filesystem and top are members of the settings. Lists that srt requires may be left out.
	network, filesystem, top string
	// before and after run outside. The output of after follows the command's.
	before, after string
	// script runs inside, with the functions of srtTools. If it is empty, line is run outside, and calls `srt` itself.
	script, line string
	// want is the lines of output, joined by spaces, and the status.
	want string
	// differs is the title of a row in docs/migration.md, and carrel is what carrel gives instead.
	differs, carrel string
	// needs skips the case where carrel is documented to refuse it.
	needs func(*world)
}

// srtTools make the outcome of an act one word.
const srtTools = `
r() { for f; do cat "$f" 2>/dev/null || echo closed; done; }
w() { for f; do (echo new >"$f") 2>/dev/null && echo wrote || echo refused; done; }
get() { curl -s --noproxy '' -o /dev/null -w '%{http_code}\n' "$@" || true; }
tunnel() { curl -sp --noproxy '' -o /dev/null -w '%{http_connect}\n' "$@" || true; }
socks() { curl -s --noproxy '' -x "$FTP_PROXY" -o /dev/null -w '%{http_code}\n' "$@" || true; }
show() { curl -s --noproxy '' "$@"; echo; }
`

// srtFiles each hold their own name.
const srtFiles = `
mkdir -p a/b/c src ../other ~/.ssh
for f in top a/f a/b/f a/b/c/f src/f ../other/f; do echo $f >$f; done
echo key >~/.ssh/key; echo note >~/note
`

// TestSrtCases holds carrel to what TestTheRealSrt shows of srt.
func TestSrtCases(t *testing.T) {
	t.Parallel()
	for _, c := range srtCases() {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			w.needs(mounts)
			if c.needs != nil {
				c.needs(w)
			}
			c.run(w, srtWords(), cmp.Or(c.carrel, c.want))
		})
	}
}

// srtCache is where scripts/setup-srt installs it.
func srtCache() string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), os.Getenv("HOME")+"/.cache"), "carrel-dev/srt-0.0.84")
}

func TestTheRealSrt(t *testing.T) {
	if backend != "native" || os.Getuid() == ordinaryUser {
		t.Skip("srt is compared once, as the caller and beside the native backend")
	}
	cache := srtCache()
	if _, err := os.Stat(cache + "/bin/srt"); err != nil {
		if _, err := os.Stat(cache + "/lacks-node"); err == nil {
			lacks(t, "Node 22")
		}
		if os.Getenv("CI") != "" {
			t.Fatal(err)
		}
		t.Skip("srt is not installed; scripts/setup-srt installs it")
	}
	for _, helper := range []string{"bwrap", "socat", "rg"} {
		program(t, helper)
	}
	for _, c := range srtCases() {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			c.run(w, fmt.Sprintf("%s/bin/node %[1]s/bin/srt", cache), c.want)
		})
	}
}

func TestEveryDifferenceFromSrtIsOnTheMigrationPage(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(tools, "migration.md"))
	check(t, err)
	for _, c := range srtCases() {
		if (c.differs == "") != (c.carrel == "") || c.differs != "" &&
			!strings.Contains(string(page), "\n| "+c.differs+" |") {
			t.Errorf("%s: the page has no row %q", c.name, c.differs)
		}
	}
}

func (c srtCase) run(w *world, srt, want string) {
	w.Helper()
	fill := w.srtServers(fmt.Sprint(c))
	w.file("../settings.json", c.settings(w, fill))
	w.file("../script", srtTools+fill(c.script))
	w.file("../bin/srt", "#!/bin/sh\nexec "+srt+" \"$@\"\n")
	line := cmp.Or(c.line, `srt -s ../settings.json -c ". ../script"`)
	whole := strings.Join([]string{
		"PATH=$PATH:" + w.path("../bin"), srtTools, srtFiles, c.before, line, "status=$?", c.after, "echo exit $status",
	}, "\n")
	got := w.finish(w.host(program(w.T, "bash"), "-c", fill(whole)))
	if words := strings.Join(strings.Fields(got.stdout), " "); words != fill(want) {
		w.Errorf("got %q, want %q; stderr: %s", words, fill(want), got.stderr)
	}
}

func (c srtCase) settings(w *world, fill func(string) string) string {
	object := func(members string, required ...string) map[string]json.RawMessage {
		all := map[string]json.RawMessage{}
		for _, key := range required {
			all[key] = []byte("[]")
		}
		check(w, json.Unmarshal([]byte("{"+fill(members)+"}"), &all))
		return all
	}
	marshal := func(all map[string]json.RawMessage) json.RawMessage {
		text, err := json.Marshal(all)
		check(w, err)
		return text
	}
	top := map[string]json.RawMessage{
		"network":    marshal(object(c.network, "allowedDomains", "deniedDomains")),
		"filesystem": marshal(object(c.filesystem, "denyRead", "allowWrite", "denyWrite")),
	}
	maps.Copy(top, object(c.top))
	return string(marshal(top)) + "\n"
}

// srtServers starts those that a case names as @NAME, and returns what fills the names in.
func (w *world) srtServers(text string) (fill func(string) string) {
	echo := http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		fmt.Fprint(reply, "authorized:", r.Header.Get("Authorization") == "Bearer the-real-token")
	})
	var names []string
	for name, start := range map[string]func() string{
		"@SITE":  func() string { return w.serveHTTP(echo, nil) },
		"@OTHER": func() string { return w.serveHTTP(echo, nil) },
		"@TLS": func() string {
			root, secure := w.certificate()
			w.env = append(w.env, "NODE_EXTRA_CA_CERTS="+root, "SSL_CERT_FILE="+root)
			return w.serveHTTP(echo, secure)
		},
		"@PROXY":  w.teapot,
		"@SOCKS":  w.teapotSOCKS,
		"@SOCKET": w.hostSocket,
		"@PROBE":  probe,
		"@CACHE":  srtCache, // srt runs a helper of its own inside
		"@TMP": func() string {
			folder, err := os.MkdirTemp("/tmp", "carrel-srt")
			check(w, err)
			w.Cleanup(func() { check(w, os.RemoveAll(folder)) })
			return folder
		},
	} {
		if strings.Contains(text, name) {
			names = append(names, name, start())
		}
	}
	if slices.ContainsFunc([]string{srtDomain, publicAddress},
		func(far string) bool { return strings.Contains(text, far) }) {
		w.needsIsolation()
	}
	for word, name := range map[string]string{
		"http": "curl", "git ": "git", "unshare ": "unshare", "ln -s": "ln", "sed ": "sed",
	} {
		if strings.Contains(text, word) {
			program(w.T, name)
		}
	}
	return strings.NewReplacer(names...).Replace
}

const teapotReply = "HTTP/1.1 418 Teapot\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"

// teapot is a proxy that answers every request itself, also in a tunnel.
func (w *world) teapot() (port string) {
	return w.serveHTTP(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			reply.WriteHeader(http.StatusTeapot)
		} else if conn, pending, err := http.NewResponseController(reply).Hijack(); err == nil {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
			if _, err := http.ReadRequest(pending.Reader); err == nil {
				fmt.Fprint(conn, teapotReply)
			}
		}
	}), nil)
}

func (w *world) teapotSOCKS() (port string) {
	listener, port := w.listen()
	serve(listener, func(conn net.Conn) {
		// Each message is small, and waits for the answer to the last.
		for _, answer := range []string{"\x05\x00", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00", teapotReply} {
			if _, err := conn.Read(make([]byte, 4096)); err == nil {
				_, _ = io.WriteString(conn, answer)
			}
		}
	})
	return port
}

func TestSrtKeepsHostSocketsClosedWithoutLandlock(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	socket := w.hostSocket()
	dial := func(network string) result {
		settings := w.settings(fmt.Sprintf(`"network": {%s}`, network))
		return w.finish(w.host(probe(), slices.Concat([]string{"without landlock"}, strings.Fields(srtWords()),
			[]string{"-s", settings, probe(), "dial unix " + socket})...))
	}
	dial("").want(0, "EPERM\n")
	dial(`"allowUnixSockets": ["`+socket+`"]`).want(0, "EPERM\n").says("so these stay closed")
	dial(`"allowAllUnixSockets": true`).want(0, "reached\n")
}

func (w *world) hostSocket() (path string) { return w.unixGreeter(w.path("../host.sock"), "reached") }
