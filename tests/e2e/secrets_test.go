package e2e

import (
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/websocket"
)

const fromEnv = "secrets: {TOKEN: {from_env: REAL_TOKEN, hosts: [ok.test]}}"

// token puts a new one in the caller's environment.
func (w *world) token() string {
	token := "real_" + rand.Text()
	w.env = append(w.env, "REAL_TOKEN="+token)
	return token
}

// wanting tells whether it was given the token, without repeating it.
func wanting(token string) http.HandlerFunc {
	return func(reply http.ResponseWriter, r *http.Request) {
		fmt.Fprint(reply, r.Header.Get("Authorization") == "Bearer "+token)
	}
}

func reversed(text string) string {
	letters := []byte(text)
	slices.Reverse(letters)
	return string(letters)
}

func withoutSecret(t *testing.T, token string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(text, token) {
			t.Errorf("the secret shows in: %s", clip(text))
		}
	}
}

func TestGitPushesWithATokenThatItCannotRead(t *testing.T) {
	w := newWorld(t)
	git := program(t, "git")
	w.finish(w.host(git, "init", "-q", "--bare", "../app.git")).succeeds()
	var current atomic.Value
	file := w.path("../vault/token")
	rotate := func() string {
		token := "real_" + rand.Text()
		current.Store(token)
		check(t, os.Rename(w.file("../vault/new", token+"\r\n"), file))
		return token
	}
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + w.root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"}}
	a := w.api(func(reply http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != current.Load() {
			reply.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			reply.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(reply, r)
	})
	first, log := rotate(), w.path("../log")
	flags := append(a.with(`secrets: {TOKEN: {from_file: %s, hosts: [ok.test], exclusive: true}}
network:
  requests:
    ok.test: [GET /app.git/info/refs, POST /app.git/git-receive-pack]`, file), "--log", log)
	agent := w.start(w.command(flags, "-c", `set -e
		push() { git -c user.name=t -c user.email=t@a.test commit -q --allow-empty -m $1; git push -q https://agent:$TOKEN@ok.test:`+a.secure+`/app.git HEAD:refs/heads/main; echo pushed; }
		mkdir app; cd app; git init -q 2>/dev/null; push first; read go; push second
		curl -s -u agent:$TOKEN -X DELETE `+a.url("/app.git")+`
		(env; cat `+file+` 2>/dev/null) | grep -ac real_[A-Z2-7] || true
		grep -rls real_[A-Z2-7] . "$HOME" "$TMPDIR" "${SSL_CERT_FILE%/*}" || echo nowhere`))
	agent.expect("pushed")
	second := rotate()
	contains(t, agent.send("\n").expect("pushed").line(), "Connection blocked", "DELETE", "agent.yaml:4: network.requests.ok.test")
	agent.expect("0", "nowhere").end().want(0, "")
	w.finish(w.host(git, "-C", "../app.git", "log", "--format=%s", "main")).want(0, "second\nfirst\n")
	w.saw(a.requests, "GET:/app.git/info/refs?service=git-receive-pack POST:/app.git/git-receive-pack")
	withoutSecret(t, first, w.contents(log))
	withoutSecret(t, second, w.contents(log), w.run(append(flags, "--dry-run"), "true").succeeds().stdout)
}

// Each client sends the stand-in with no set-up but the profile's. Go's is the probe, in the other tests.
func TestRealClientsUseASecret(t *testing.T) {
	const java = `import java.net.URI; import java.net.http.*;
class Fetch { public static void main(String[] a) throws Exception {
	var request = HttpRequest.newBuilder(URI.create(a[0])).header("Authorization", "Bearer " + System.getenv("TOKEN")).build();
	System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body()); } }`
	const python = "import os, sys; url, auth = sys.argv[1], {'Authorization': 'Bearer ' + os.environ['TOKEN']}; "
	for name, client := range map[string][]string{
		"node":     {"node", "-e", "fetch(process.argv[1], {headers: {authorization: 'Bearer ' + process.env.TOKEN}}).then(r => r.text()).then(t => process.stdout.write(t))"},
		"java":     {"java", "Fetch.java"},
		"wget":     {"sh", "-c", `wget -qO- --header "Authorization: Bearer $TOKEN" $0`},
		"urllib":   {"python3", "-c", python + "import urllib.request as u; print(u.urlopen(u.Request(url, headers=auth)).read().decode(), end='')"},
		"requests": {"python3", "-c", python + "import requests; print(requests.get(url, headers=auth).text, end='')"},
		"httpx":    {"python3", "-c", python + "import httpx; print(httpx.get(url, headers=auth).text, end='')"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.file("Fetch.java", java)
			a := w.api(wanting(w.token()))
			w.run(a.with(fromEnv), slices.Concat([]string{program(t, client[0])}, client[1:], []string{a.url("/")})...).want(0, "true")
		})
	}
	t.Run("cargo", func(t *testing.T) {
		w := newWorld(t)
		token := w.token()
		a := w.api(func(reply http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(reply, `{"users": [{"id": 1, "login": "%t"}]}`, r.Header.Get("Authorization") == token)
		})
		index := w.repository(filepath.Dir(w.file("../index/config.json", fmt.Sprintf(`{"dl": %q, "api": %[1]q}`, a.url("")))))
		flags := append(a.with(fromEnv), w.profile("filesystem: {read: [%s, {path: /etc/gitconfig, optional: true}]}", index)...)
		w.run(flags, "-c", program(t, "cargo")+` owner --list --token "$TOKEN" --index file://`+index+" dep").want(0, "true\n")
	})
}

func TestASecretGoesOnlyToItsHostsOverVerifiedTLS(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	a := w.api(wanting(w.token()))
	var asks steps
	for _, route := range routes {
		asks = append(asks,
			"ask "+route+" GET "+a.url("/"), "true", "ask2 "+route+" GET "+a.url("/"), "true",
			"ask "+route+" GET http://ok.test:"+a.plain, "false", "ask "+route+" GET https://other.test:"+a.secure, "false",
			"ask "+route+" GET "+a.url("/")+" Host=other.test", "403")
	}
	w.probes(append(a.with(fromEnv), "--allow", "other.test:"+a.secure), asks)

	stranger := w.api(sayProtocol)
	flags := append(w.allowing(stranger.secure), w.profile(fromEnv)...)
	contains(t, w.run(flags, "-c", `curl -s -H "Authorization: $TOKEN" `+stranger.url("/")).stdout, "cannot trust ok.test", "network.ca")
	w.saw(stranger.requests, "")
}

func TestASecretPassesAnUpstreamProxy(t *testing.T) {
	w := newWorld(t)
	a := w.api(wanting(w.token()))
	proxy, requests := w.companyProxy()
	w.probes(a.with(fromEnv+"\nnetwork: {upstream_proxy: 'http://me:hunter2@%s'}", proxy), steps{"ask proxy GET " + a.url("/"), "true"})
	w.saw(requests, "CONNECT:127.0.0.1")
}

func TestAnEchoDoesNotRevealASecret(t *testing.T) {
	w := newWorld(t)
	token := w.token()
	a := w.api(func(reply http.ResponseWriter, r *http.Request) {
		given := r.Header.Get("Authorization")
		if !strings.HasSuffix(given, token) && !strings.HasPrefix(given, "Basic") {
			reply.WriteHeader(http.StatusUnauthorized)
			return
		}
		switch r.URL.Path {
		case "/header":
			reply.Header().Set("Echo", given)
		case "/trailer":
			reply.Header().Set("Trailer", "Echo")
			reply.WriteHeader(http.StatusOK)
			reply.Header().Set("Echo", given)
		case "/early":
			reply.Header().Set("Link", given)
			reply.WriteHeader(http.StatusEarlyHints)
		case "/chunks":
			for _, letter := range given {
				fmt.Fprintf(reply, "%c", letter)
				_ = http.NewResponseController(reply).Flush()
			}
		case "/gzip", "/br":
			reply.Header().Set("Content-Encoding", r.URL.Path[1:])
			packed := gzip.NewWriter(reply)
			fmt.Fprint(packed, given)
			packed.Close()
		case "/socket":
			websocket.Handler(func(socket *websocket.Conn) {
				if word := ""; websocket.Message.Receive(socket, &word) == nil {
					_ = websocket.Message.Send(socket, word+" "+given)
				}
			}).ServeHTTP(reply, r)
		case "/malformed", "/stray":
			conn, _, _ := http.NewResponseController(reply).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, map[string]string{"/stray": "HTTP/1.1 204 \r\n\r\n"}[r.URL.Path], token, "\r\n\r\n")
		default:
			fmt.Fprint(reply, given)
		}
	})
	asks := steps{"wss connect wss://ok.test:" + a.secure + "/socket", "hello Bearer STAND-IN"}
	for _, verb := range []string{"ask", "ask2"} {
		for _, path := range []string{"/body", "/header", "/trailer", "/chunks", "/gzip"} {
			asks = append(asks, verb+" connect GET "+a.url(path), "Bearer STAND-IN")
		}
		asks = append(asks, verb+" connect GET "+a.url("/br"), "502")
	}
	w.probes(a.with(fromEnv), asks)
	curl := program(t, "curl")
	standIn, echoed, _ := strings.Cut(w.run(a.with(fromEnv), "-c", "echo $TOKEN; "+curl+" -s -u me:$TOKEN "+a.url("/")).stdout, "\n")
	if echoed != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+standIn)) {
		t.Errorf("a login comes back as %q", echoed)
	}
	r := w.run(a.with(fromEnv), "-c", curl+` -si --http1.1 -H "Authorization: $TOKEN" "`+a.url("/{early,malformed,stray,body}")+`"`).succeeds()
	contains(t, r.stdout, "gave no valid answer")
	withoutSecret(t, token, r.stdout, r.stderr)
}

func TestInspectedRepliesStreamAndBulkArrivesWhole(t *testing.T) {
	w := newWorld(t)
	w.token()
	next := make(chan struct{})
	a := w.api(func(reply http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			body, _ := io.ReadAll(r.Body)
			_, _ = reply.Write(body)
			return
		}
		reply.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintln(reply, "first")
		_ = http.NewResponseController(reply).Flush()
		<-next
		fmt.Fprintln(reply, "second")
	})
	for _, verb := range []string{"ask", "ask2"} {
		client := w.startProbe(a.with(fromEnv), verb+" connect GET "+a.url("/")).expect("first")
		next <- struct{}{}
		client.expect("second", "end")
	}
	bulk := strings.Repeat("real_ is only its start\n", 1<<17)
	w.file("bulk", bulk)
	for _, how := range []string{"--http1.1", "--http2", "--http1.1 -H Transfer-Encoding:chunked"} {
		w.run(a.with(fromEnv), "-c", program(t, "curl")+" -s "+how+" --data-binary @bulk "+a.url("/")).want(0, bulk)
	}
}

func TestExclusiveRefusesOtherCredentials(t *testing.T) {
	w := newWorld(t)
	a := w.api(wanting(w.token()))
	asks := func(withHeader, otherwise string) steps {
		get := "ask connect GET " + a.url("/")
		return steps{
			get + "?page_token=2 Idempotency-Key=1", "true",
			get + " Authorization=theirs", withHeader, get + " X-Api-Key=theirs", otherwise, get + " Cookie=session=theirs", otherwise, get + "?access_token=theirs", otherwise,
		}
	}
	w.probes(a.with("secrets: {TOKEN: {from_env: REAL_TOKEN, hosts: [ok.test], exclusive: true}}"), asks("403", "403"))
	w.saw(a.requests, "GET:/?page_token=2")
	w.probes(a.with(fromEnv), asks("false", "true"))
}

func TestNoVariableOrProcessHoldsASecret(t *testing.T) {
	w := newWorld(t)
	token := w.token()
	w.env = append(w.env, "COPY=https://me:"+token+"@ok.test")
	everything := append(w.allowing("443"), w.profile(`env: {pass: ["*"]}`)...)
	contains(t, w.run(everything, "env").stdout, "REAL_TOKEN="+token)
	flags := slices.Concat(everything, w.profile(fromEnv))
	inside := w.run(flags, "env").succeeds().stdout
	contains(t, inside, "\nTOKEN=carrel_", "COPY=https://me:carrel_")
	withoutSecret(t, token, inside, w.run(append(flags, "--dry-run"), "true").succeeds().stdout)
	withoutSecret(t, "REAL_TOKEN", inside)
	if backend == "seatbelt" {
		return
	}
	w.probes(flags, steps{"seek " + reversed(token), "found:"})
	// init is a fork of the process that holds the value.
	w.run(flags, "-c", `read -r self _ _ init _ </proc/self/stat
		for pid in $init $self; do (: </proc/$pid/mem) 2>/dev/null && echo open || echo closed; done`).want(0, "closed\nopen\n")
}

func TestASecretsFileIsHiddenBeneathAGrant(t *testing.T) {
	w := newWorld(t)
	var current atomic.Value
	a := w.api(func(reply http.ResponseWriter, r *http.Request) { wanting(current.Load().(string))(reply, r) })
	file, log := w.file("keys/token", "first-value"), w.path("../log")
	flags := append(a.with("secrets: {TOKEN: {from_file: keys/token, hosts: [ok.test]}}"), "--log", log)
	if !denialsInGrants.present() {
		w.refuses(flags, "secrets.TOKEN.from_file", "beneath a grant")
		return
	}
	get := "ask connect GET " + a.url("/")
	current.Store("first-value")
	// A folder of its own is hidden whole, so there is no moment to wait out.
	alone := w.startProbe(flags, get, "wait", "read keys/new", "wait", "read keys/token", get).expect("true", "waiting")
	replacement := w.file("keys/new", "other-value")
	alone.proceed().expect(absent, "waiting")
	current.Store("other-value")
	check(t, os.Rename(replacement, file))
	alone.proceed().expect(absent, "true").end().saysNothing()

	w.file("keys/README", "beside it")
	agent := w.startProbe(flags, "read keys/README", "read keys/token", "rename keys moved", get, "wait", "read keys/token", get)
	agent.expect("beside it", denied, mounts.or("EBUSY", refused), "true", "waiting")
	current.Store("second-value")
	check(t, os.Rename(w.file("../new", "second-value"), file))
	if mounts.present() {
		w.eventually("the denial laid again", func() bool { return strings.Contains(w.contents(log), `"protect"`) })
	}
	agent.proceed().expect(denied, "true").end().says("can be read for a moment")
	w.probes(a.with("{}"), steps{"read keys/token", "second-value"})
}

func TestASecretsFileIsFollowedOnlyThroughTheHostsLinks(t *testing.T) {
	w := newWorld(t)
	a := w.api(wanting("second-value"))
	w.file("../vault/1", "first-value")
	lead := func(target string) {
		check(t, os.Rename(w.link("../vault/new", target), w.path("../vault/token")))
	}
	lead("1")
	get := "ask connect GET " + a.url("/")
	const profile = "secrets: {TOKEN: {from_file: %s, hosts: [ok.test]}}"
	agent := w.startProbe(a.with(profile, "../vault/token"), get, "wait", get, "wait", get, "wait", get).expect("false", "waiting")
	lead(w.file("../vault/2", "second-value"))
	agent.proceed().expect("true", "waiting")
	lead(w.link("planted", w.path("../vault/2")))
	agent.proceed().expect("502", "waiting")
	lead("missing")
	agent.proceed().expect("502")
	w.refuses(a.with(profile, "planted"), "secrets.TOKEN.from_file", "could have planted")
}

func TestABadSecretStopsTheRunWithoutShowing(t *testing.T) {
	w := newWorld(t)
	w.token()
	lines := w.file("../lines", "hunter2\nhunter2")
	for entry, words := range map[string]string{
		"{from_env: UNSET, hosts: [ok.test]}":                          "$UNSET has no value",
		"{from_env: ghp_hunter2, hosts: [ok.test]}":                    "has no value",
		"{from_file: ../missing, hosts: [ok.test]}":                    "no such file",
		"{from_file: ../home, hosts: [ok.test]}":                       "not a regular file",
		"{from_file: " + lines + ", hosts: [ok.test]}":                 "several lines",
		"{hosts: [ok.test]}":                                           "either from_env or from_file",
		"{from_env: REAL_TOKEN}":                                       "names no host",
		"{from_env: REAL_TOKEN, hosts: [other.test]}":                  `add "other.test" to network.allow`,
		"{from_env: REAL_TOKEN, hosts: [ok.test]}}\nenv: {set: {T: 1}": "is a secret",
	} {
		r := w.run(append(w.allowing("443"), w.profile("secrets: {T: %s}", entry)...), "true").want(125, "").says("agent.yaml:", words)
		withoutSecret(t, "hunter2", r.stderr)
	}
}
